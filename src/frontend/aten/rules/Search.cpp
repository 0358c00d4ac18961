/// Sorting, and results whose size depends on the data.

#include "frontend/ops/Search.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// The first `count` values in order, or else all, and their positions.
Values ordered(const Call &call, int64_t axis, bool largestFirst, std::optional<Dim> count = {}) {
  Tensor x = call[0];
  if (x.rank() == 0)
    return {x, fromDim(0)};
  Tensor positions = sortedPositions(x, axis, count.value_or(x.dim(axis)), largestFirst);
  return {gatherElements(x, positions, axis), positions};
}

Values sort(const Call &call, size_t axisPosition) {
  return ordered(call, call.axis(axisPosition, -1), call.flag(axisPosition + 1));
}

/// The values, the inverse and the counts. What is not asked for is empty.
Values distinct(const Call &call, std::optional<int64_t> axis, bool givesInverse,
                bool givesCounts) {
  Tensor x = call[0];
  Unique found = unique(axis ? x : flatten(x), axis.value_or(0), /*sorted=*/true);
  Tensor none = full(Dim(0), 0, DType::I64);
  Tensor inverse = axis ? found.inverse : reshape(found.inverse, x.shape());
  return {found.values, givesInverse ? inverse : none, givesCounts ? found.counts : none};
}

Values distinctInRuns(const Call &call) {
  Tensor x = call.has(3) ? call[0] : flatten(call[0]);
  int64_t axis = x.axis(call.integer(3, 0));
  Dim total = x.dim(axis);
  Tensor rows = mergeAxes(moveAxis(x, axis, 0), 1, x.rank());
  Tensor differs = reduce(Function::Max, ~equal(rows, padAxis(rows, 0, 1, -1)), 1);
  Tensor isFirst = squeeze(differs, 1) | equal(iota(total), 0);
  Tensor starts = positionsOf(isFirst);
  Tensor ends = slice(concat({starts, fromDims(total)}, 0), 0, 1, starts.dim(0));
  Tensor inverse = cumulative(Function::Add, convert(isFirst, DType::I64), 0) - 1;
  Tensor none = full(Dim(0), 0, DType::I64);
  if (call.has(3))
    return {gather(x, starts, axis), inverse, ends - starts};
  return {gather(x, starts, 0), call.flag(1) ? reshape(inverse, call[0].shape()) : none,
          call.flag(2) ? ends - starts : none};
}

Tensor firstCoordinates(const Call &call) {
  Tensor rows = nonZero(call[0]);
  Dim missing = call.dim(1) - rows.dim(1);
  return transposed(pad(rows, {0, 0}, {0, missing}, call.scalar(2, DType::I64, -1)));
}

Value coordinates(const Call &call) {
  Tensor rows = nonZero(call[0].rank() == 0 ? flatten(call[0]) : call[0]);
  Values items;
  for (int64_t row : llvm::seq(rows.dim(0).offset()))
    items.push_back(pick(rows, 0, row));
  return Value::ofList(items);
}

} // namespace

void addSearchRules(Rules &rules) {
  rules.add("sort", [](const Call &call) { return sort(call, 1); });
  rules.add("sort.stable", [](const Call &call) { return sort(call, 2); });
  rules.add("argsort", [](const Call &call) { return sort(call, 1).back(); });
  rules.add("argsort.stable", [](const Call &call) { return sort(call, 2).back(); });
  rules.add("topk", [](const Call &call) {
    return ordered(call, call.axis(2, -1), call.flag(3, true), call.dim(1));
  });

  rules.add("nonzero", Strides::Unknown,
            [](const Call &call) { return transposed(nonZero(call[0])); });
  rules.add("nonzero_static", Strides::Unknown, firstCoordinates);
  rules.add("unique_consecutive", Strides::Unknown, distinctInRuns);
  rules.add("nonzero_numpy where", coordinates);
  rules.add("_unique", [](const Call &call) {
    Values results = distinct(call, std::nullopt, call.flag(2), false);
    results.pop_back();
    return results;
  });
  rules.add("_unique2", [](const Call &call) {
    return distinct(call, std::nullopt, call.flag(2) || call.flag(3), call.flag(3));
  });
  rules.add("unique_dim", Strides::Unknown,
            [](const Call &call) { return distinct(call, call.integer(1), true, true); });
}

} // namespace tenon::aten
