#pragma once

#include "core/ir/Ops.h"

namespace tenon::cpu {

/// How the kernel of a convolution walks its input.
enum class ConvolutionKind : uint8_t {
  /// No kernel suits it better than a plain loop nest.
  Loops,
  /// Each channel has its own filter, or each narrow group has a few.
  Depthwise,
  /// An indirect GEMM: the channels of each tap are one run.
  Taps,
  /// For few channels: the padding is written out, so that the taps along the last spatial axis lie
  /// side by side and make one run.
  MergedTaps,
};

/// For a kernel that reads its input as `dtype`.
ConvolutionKind kindOf(ConvolutionOp op, DType dtype);

/// Writes a convolution of f32 or of bytes as a `tn.generate` around a `tn.dot`.
class ConvolutionLowering {
public:
  /// `input` is that of `op` as f32 or u8, and `padding` is the scalar that stands outside it. A
  /// run of bytes goes on to the end of a word, where its weights are 0.
  ConvolutionLowering(ConvolutionOp op, Tensor input, Tensor padding);

  /// `weights` is f32 or i8, or i16 if depthwise. Otherwise it may have fewer filters in each group
  /// than `op`.
  Tensor multiply(Tensor weights) const;

private:
  void mergeTaps(Tensor padding);
  /// The input for the output at `position`, at the place `channel` in the run of `tap`.
  Tensor inputAt(Index position, Index tap, Dim channel) const;
  Tensor multiplyDepthwise(Tensor weights) const;

  mutable ConvolutionOp op;
  ConvolutionKind kind;
  Tensor input;
  /// The value of the padding, unless that is written out in `input`.
  std::optional<double> fill;
  /// The taps, and then the length of each one's run.
  Dims extents;
};

} // namespace tenon::cpu
