/// Reading `[batch, channels, spatial...]` at positions that come from data.

#pragma once

#include "frontend/ops/Resize.h"

namespace tenon {

/// What lies outside the input. A reflection is about the middle of the edge's element, or about
/// its outer side.
enum class Outside : uint8_t { Zeros, Border, ReflectAtCentre, ReflectAtSide };

/// `positions` has one float tensor of `[batch, any...]` for each spatial axis, in elements. The
/// result is `[batch, channels, any...]`, in the dtype of the positions.
Tensor sampleAt(Tensor x, ArrayRef<Tensor> positions, Sampling::Filter filter, Outside outside);

/// `grid` is `[batch, any..., coordinates]`. Those have the last axis first, and run from -1 to 1.
Tensor sampleOnGrid(Tensor x, Tensor grid, Sampling::Filter filter, Outside outside,
                    bool alignsCorners);

/// The grid that the matrices `theta` make of an image of `shape`.
Tensor affineGrid(Tensor theta, ArrayRef<Dim> shape, bool alignsCorners);

/// A convolution whose taps move by `offsets` and are scaled by `mask`, as ONNX's DeformConv
/// lays those out. The mask may be absent.
Tensor deformConvolve(Tensor x, Tensor weights, Tensor offsets, Tensor mask, const Window &window,
                      int64_t groups, int64_t offsetGroups);

} // namespace tenon
