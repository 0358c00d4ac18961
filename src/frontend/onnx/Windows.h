/// The attributes that convolutions and pools share.

#pragma once

#include "frontend/onnx/Node.h"

namespace tenon::onnx {

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };
AutoPad autoPadOf(const Node &node);

/// The axes of `x` after its batch and channels, of which there must be some.
int64_t spatialRankOf(Tensor x);

/// A list of `rank` positive integers, which default to 1.
Sizes positives(const Node &node, StringRef name, int64_t rank);

/// `strides`, `dilations` and `pads`, as they are written.
Window writtenWindow(const Node &node, int64_t rank);

/// The window of `taps` over `x`, with `auto_pad` applied.
Window windowOver(const Node &node, Tensor x, ArrayRef<Dim> taps);

/// Requires that a convolution with both `auto_pad` and `pads` means the same by them.
void checkPads(const Node &node, const Window &window);

/// The window of a convolution of `x` with `weights`.
Window convolutionWindow(const Node &node, Tensor x, Tensor weights);

/// The spatial dims of a convolution's weights, checked against `x` and `kernel_shape`.
Dims tapsOf(const Node &node, Tensor x, Tensor weights);

} // namespace tenon::onnx
