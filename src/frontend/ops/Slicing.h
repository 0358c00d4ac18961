#pragma once

#include "core/Tensor.h"

namespace tenon {

/// `x[start:end:step]` along `axis`. A negative bound counts from the end, and one that lies
/// outside is moved to the nearest place that it can have.
Tensor sliceClamped(Tensor x, int64_t axis, Dim start, Dim end, Dim step);
/// The slice at `position`, which lies inside `x`, without the axis.
Tensor pick(Tensor x, int64_t axis, Dim position);
Tensor flip(Tensor x, int64_t axis);
/// Consecutive pieces, whose sizes are required to add up to the axis.
Tensors split(Tensor x, int64_t axis, ArrayRef<Dim> sizes);
Tensors splitEvenly(Tensor x, int64_t axis, int64_t count);

/// Pads one axis with `value`. A negative amount crops.
Tensor padAxis(Tensor x, int64_t axis, Dim low, Dim high, double value = 0);

/// What lies beyond an edge of `abc`: `aa|abc`, `cb|abc` or `bc|abc`.
enum class Border : uint8_t { Edge, Reflect, Wrap };
/// Pads with elements of `x`. A negative amount crops, before anything is added.
Tensor extend(Tensor x, ArrayRef<Dim> low, ArrayRef<Dim> high, Border border);

} // namespace tenon
