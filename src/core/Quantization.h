/// Linear quantisation between f32 and codes of up to 8 bits, each in a u8 or an i8.

#pragma once

#include "core/Tensor.h"

namespace tenon {

inline bool isByte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

/// What a code stands for: `(code - zero) * scale`. See `tn.dequantize`.
struct Quantization {
  /// These two broadcast to the blocks of the codes.
  Tensor scale;
  Tensor zero;
  /// The size of a block along each axis. Empty if each element is a block.
  Sizes blocks = {};
  int64_t bits = 8;
};

/// `round(x / scale) + zero` in the dtype of `zero`, saturated to its `bits`.
Tensor quantizeToBytes(Tensor x, const Quantization &quantization);
/// `(codes - zero) * scale`, as f32.
Tensor dequantizeBytes(Tensor codes, const Quantization &quantization);
/// `codes - zero`, as i32: an operand of an int8 GEMM or convolution.
Tensor centredBytes(Tensor codes, Tensor zero);

/// How `x` was dequantised, if it is the result of `dequantizeBytes`.
std::optional<Quantization> dequantizationOf(Tensor x);

/// Repeats the scales or zero points of blocks, so that they broadcast to `shape`.
Tensor repeatBlocks(Tensor parameter, ArrayRef<int64_t> blocks, ArrayRef<Dim> shape);

} // namespace tenon
