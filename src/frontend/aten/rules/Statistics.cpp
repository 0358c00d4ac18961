/// Medians, running extremes, and counts of values.

#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// Takes the sorted values along the last axis, and gives the place of one among them.
using Choice = function_ref<Tensor(Tensor sorted)>;

/// One element along `axis`, and its position.
Values chosen(Tensor x, int64_t axis, bool keepsAxis, Choice choose) {
  if (x.rank() == 0)
    return {x, fromDim(0)};
  require(ge(x.dim(axis), 1), "an empty axis has no element to choose");
  Tensor last = moveAxis(x, axis, -1);
  Tensor order = sortedPositions(last, -1, x.dim(axis), /*largestFirst=*/false);
  Tensor place = choose(gatherElements(last, order, -1));
  place = broadcastTo(place, replaced(last.shape(), x.rank() - 1, 1));
  Tensor position = gatherElements(order, place, -1);
  Values results;
  for (Tensor result : {gatherElements(last, position, -1), position})
    results.push_back(keepsAxis ? moveAxis(result, -1, axis) : squeeze(result, -1));
  return results;
}

Values median(Tensor x, int64_t axis, bool keepsAxis, bool skipsNaN) {
  return chosen(x, axis, keepsAxis, [&](Tensor sorted) {
    Tensor numbers = sum(convert(~isNaN(sorted), DType::I64), -1);
    Tensor middle = maximum(numbers - 1, 0) / 2;
    return skipsNaN ? middle : where(numbers < fromDim(sorted.dim(-1)), numbers, middle);
  });
}

Tensor medianOfAll(Tensor x, bool skipsNaN) {
  x = flatten(x);
  x = padAxis(x, 0, 0, indicate(eq(x.dim(0), 0)), isFloat(x.dtype()) ? notANumber : -infinity);
  return median(x, 0, false, skipsNaN).front().tensor();
}

Values kthValue(const Call &call) {
  return chosen(call[0], call.axis(2, -1), call.flag(3), [&](Tensor sorted) {
    for (Condition fits : {ge(call.dim(1), 1), le(call.dim(1), sorted.dim(-1))})
      require(fits, "an axis of {} has no value number {}", sorted.dim(-1), call.dim(1));
    return fromDim(call.dim(1) - 1);
  });
}

/// The end of the first of the longest runs.
Tensor commonest(Tensor sorted) {
  Tensor places = iota(sorted.dim(-1));
  Tensor startsRun = ~equal(sorted, padAxis(sorted, -1, 1, -1));
  Tensor lengths = places - cumulative(Function::Max, where(startsRun, places, 0), -1);
  return argExtreme(Function::Max, lengths, -1, /*takeLast=*/false);
}

Values runningExtreme(Function extreme, const Call &call) {
  Tensor x = call[0];
  int64_t axis = call.axis(1);
  if (x.rank() == 0)
    return {x, fromDim(0)};
  Tensor values = cumulative(extreme, x, axis);
  Tensor places = alignAt(iota(x.dim(axis)), axis, x.rank());
  return {values, cumulative(Function::Max, where(equal(x, values) | isNaN(x), places, 0), axis)};
}

/// For each of `values`, how many of the sorted `bounds` come before it. `bounds` is one vector, or
/// has one for each row.
Tensor placesAmong(Tensor bounds, const Value &values, bool takesRight, bool isNarrow) {
  checkLeastRank(bounds, 1, "the sorted sequence");
  DType dtype = resultType({bounds, values});
  Tensor x = convert(values.tensor(), dtype);
  bounds = convert(bounds, dtype);
  int64_t shared = bounds.rank() - 1;
  if (shared > 0) {
    check(x.rank() == bounds.rank(), "the sequences and the values must have one rank");
    x = withShape(x, replaced(bounds.shape(), shared, x.dim(-1)));
  }
  Dim size = bounds.dim(-1);
  Dim halvings = bindSize(sumAll(convert(shiftLeft(1, iota(63)) <= fromDim(size), DType::I64)));
  Tensor places = generate(x.shape(), [&](Index index) {
    return fold(halvings, {fromDim(0), fromDim(size)}, [&](Dim, ArrayRef<Tensor> span) -> Tensors {
      Tensor middle = minimum((span[0] + span[1]) / 2, fromDim(size - 1));
      Tensor bound = bounds.at(joined(index.take_front(shared), checkedIndex(middle, size)));
      Tensor isAfter = takesRight ? bound > x.at(index) : bound >= x.at(index);
      Tensor isOpen = span[0] < span[1];
      return {where(isOpen & ~isAfter, middle + 1, span[0]),
              where(isOpen & isAfter, middle, span[1])};
    })[0];
  });
  return isNarrow ? convert(places, DType::I32) : places;
}

Tensor searchSorted(const Call &call) {
  Tensor bounds = call.has(5) ? gatherElements(call[0], call[5], -1) : call[0];
  return placesAmong(bounds, call.value(1), call.flag(3) || call.text(4, "left") == "right",
                     call.flag(2));
}

Tensor countBins(const Call &call) {
  check(isInteger(call[0].dtype()), "it counts integers");
  Tensor bins = convert(call.ranked(0, 1), DType::I64);
  require(ge(bind(reduce(Function::Min, bins, 0)), 0), "a value is negative");
  Dim count = bindSize(maximum(reduce(Function::Max, bins, 0), fromDim(call.dim(2, 0) - 1)) + 1);
  Tensor weights = call.has(1) ? call.ranked(1, 1) : full(bins.shape(), 1, DType::I64);
  if (call.has(1) && weights.dtype() != DType::F32)
    weights = convert(weights, DType::F64);
  return scatterElements(full(count, 0, weights.dtype()), bins, weights, 0, Combine::Add);
}

Tensor histogram(const Call &call) {
  check(isFloat(call[0].dtype()), "it counts floats");
  Tensor x = flatten(widen(call[0]));
  Dim count = call.dim(1, 100);
  require(ge(count, 1), "it needs at least one bin");
  Tensor low = call.scalar(2, x.dtype(), 0);
  Tensor high = call.scalar(3, x.dtype(), 0);
  Tensor isMeasured = equal(low, high) & holds(ge(x.dim(0), 1));
  low = where(isMeasured, reduce(Function::Min, x, 0), low);
  high = where(isMeasured, reduce(Function::Max, x, 0), high);
  Tensor margin = convert(equal(low, high), x.dtype());
  low = low - margin;
  high = high + margin;
  Tensor bins = convert((x - low) * fromDim(count, x.dtype()) / (high - low), DType::I64);
  Tensor counts = scatterElements(full(count, 0, DType::I64), clip(bins, 0, fromDim(count - 1)),
                                  convert((x >= low) & (x <= high), DType::I64), 0, Combine::Add);
  return convert(counts, call[0].dtype());
}

Tensor isAmong(const Call &call) {
  DType dtype = resultType({call.value(0), call.value(1)});
  Tensor matches = equal(unsqueeze(convert(call[0], dtype), -1), flatten(convert(call[1], dtype)));
  Tensor isFound = squeeze(reduce(Function::Max, matches, -1), -1);
  return call.flag(3) ? ~isFound : isFound;
}

} // namespace

void addStatisticsRules(Rules &rules) {
  for (auto [name, skipsNaN] : {std::pair("median", false), {"nanmedian", true}}) {
    rules.add(name, [=](const Call &call) { return medianOfAll(call[0], skipsNaN); });
    rules.add(format("{0}.dim", name), [=](const Call &call) {
      return median(call[0], call.axis(1), call.flag(2), skipsNaN);
    });
  }
  rules.add("kthvalue", kthValue);
  rules.add("mode", [](const Call &call) {
    return chosen(call[0], call.axis(1, -1), call.flag(2), commonest);
  });
  rules.add("cummin", [](const Call &call) { return runningExtreme(Function::Min, call); });
  rules.add("cummax", [](const Call &call) { return runningExtreme(Function::Max, call); });
  rules.add("searchsorted.Tensor searchsorted.Scalar", Strides::Contiguous, searchSorted);
  rules.add("bucketize.Tensor bucketize.Scalar", Strides::Contiguous, [](const Call &call) {
    return placesAmong(call.ranked(1, 1), call.value(0), call.flag(3), call.flag(2));
  });
  rules.add("bincount", countBins);
  rules.add("histc", histogram);
  rules.add("isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", isAmong);
}

} // namespace tenon::aten
