/// Sorting, and results whose size depends on the data.

#include "frontend/ops/Search.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Products.h"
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
Values partsOf(const Unique &found, ArrayRef<Dim> shape, bool givesInverse, bool givesCounts) {
  Tensor none = full(Dim(0), 0, DType::I64);
  return {found.values, givesInverse ? reshape(found.inverse, shape) : none,
          givesCounts ? found.counts : none};
}

Values distinct(const Call &call) {
  Unique found = unique(flatten(call[0]), 0, /*sorted=*/true, /*nansDiffer=*/true);
  return partsOf(found, call[0].shape(), call.flag(2), call.flag(3));
}

Values distinctSlices(const Call &call) {
  Unique found = unique(call[0], call.integer(1), /*sorted=*/true, /*nansDiffer=*/true);
  return {found.values, found.inverse, found.counts};
}

Values distinctInRuns(const Call &call) {
  // PyTorch takes a vector for one without an axis.
  if (!call.has(3) || (call[0].rank() == 1 && call.integer(3) == 0))
    return partsOf(runsOf(flatten(call[0]), 0), call[0].shape(), call.flag(1), call.flag(2));
  Unique found = runsOf(call[0], call.integer(3));
  return {found.values, found.inverse, found.counts};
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
    Values results = distinct(call);
    results.pop_back();
    return results;
  });
  rules.add("_unique2", distinct);
  rules.add("unique_dim", Strides::Unknown, distinctSlices);
}

} // namespace tenon::aten
