/// Sorting, and results whose size depends on the data.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// The positions along `axis` of the `count` smallest or largest elements, in order. Ties keep
/// their order, and NaN is larger than any number.
Tensor sortedPositions(Tensor x, int64_t axis, Dim count, bool largestFirst);

/// The row-major positions where the boolean `mask` is true, as a vector.
Tensor positionsOf(Tensor mask);
/// The indices of the elements that are not zero, as `[rank, count]`.
Tensor nonZero(Tensor x);

struct Unique {
  Tensor values;
  /// Where each value is first found.
  Tensor firstPositions;
  /// For each slice of the input, which value it is.
  Tensor inverse;
  Tensor counts;
};
/// One slice along `axis` for each run of equal ones.
Unique runsOf(Tensor x, int64_t axis);
/// The distinct slices along `axis`: sorted, or else in the order in which they are first found.
/// All NaNs are one value, unless `nansDiffer`.
Unique unique(Tensor x, int64_t axis, bool sorted, bool nansDiffer = false);

} // namespace tenon
