/// Gathers and scatters. Their indices are checked, and a negative one counts from the end.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// The element at `index`, or the scalar `otherwise` where that lies outside `x`.
Tensor loadOr(Tensor x, Index index, Tensor otherwise);

/// For an op whose indices do not count from the end: `indices`, of which a negative one is an
/// error. A message calls one the `subject`.
Tensor notNegative(Tensor indices, StringRef subject);

/// `result[i][j] = x[indices[i][j]][j]`, for axis 0.
Tensor gatherElements(Tensor x, Tensor indices, int64_t axis);
/// The slices that the tuples on the last axis of `indices` name, after `batchRank` shared axes.
Tensor gatherSlices(Tensor x, Tensor indices, int64_t batchRank);

/// How a scatter combines an update with what is there. `Mean` counts the first value too.
enum class Combine : uint8_t { Replace, Add, Multiply, Min, Max, Mean };

Tensor scatterElements(Tensor x, Tensor indices, Tensor updates, int64_t axis, Combine combine);
Tensor scatterSlices(Tensor x, Tensor indices, Tensor updates, Combine combine);

/// Reverses the first `lengths[b]` steps along `timeAxis`, for each `b` along `batchAxis`.
Tensor reversePrefixes(Tensor x, Tensor lengths, int64_t batchAxis, int64_t timeAxis);

/// `x` with `part` in place of its slice at `position` of axis 0, which lies inside it.
Tensor withSlice(Tensor x, Dim position, Tensor part);

} // namespace tenon
