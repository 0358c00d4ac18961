/// How the kernel of a convolution walks its input, for floats and bytes alike.

#pragma once

#include "core/ir/Ops.h"

namespace tenon::cpu {

enum class Layout : uint8_t {
  /// No kernel suits it better than a plain loop nest.
  Loops,
  /// Each channel has its own filter.
  Depthwise,
  /// The channels of each tap are one run.
  Taps,
  /// See `MergedTaps`.
  MergedTaps,
};

/// For a kernel that reads its input as `dtype`.
Layout layoutOf(ConvolutionOp op, DType dtype);

/// `input` with the padding of `op` written out as `value`, and with more of that at the ends of
/// its last two axes.
Tensor padInput(ConvolutionOp op, Tensor input, Tensor value, Dim moreChannels,
                Dim moreColumns = 0);

/// For few channels: the taps along the last spatial axis lie side by side in an input that has its
/// padding written out, and so they are one run. A run of bytes is filled up to whole words, with
/// weights of 0.
class MergedTaps {
public:
  MergedTaps(ConvolutionOp op, Tensor input, Tensor padding);

  /// The other taps, and the run.
  ArrayRef<Dim> extents() const { return sumExtents; }
  /// The element `k` of the sum for the output at `position`.
  Tensor at(Index position, Index k) const;
  /// With a row for each element of the sum.
  Tensor matrixOf(Tensor weights) const;

private:
  /// Between the outputs along each axis of `rows`, and between their taps.
  Dims strides;
  Sizes dilations;
  Tensor rows;
  Dims sumExtents;
};

} // namespace tenon::cpu
