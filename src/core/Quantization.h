/// Linear quantisation between f32 and bytes. A scale and a zero point broadcast to the values.

#pragma once

#include "core/Tensor.h"

namespace tenon {

inline bool isByte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

/// `round(x / scale) + zero`, saturated to the dtype of `zero`.
Tensor quantizeToBytes(Tensor x, Tensor scale, Tensor zero);
/// `(codes - zero) * scale`.
Tensor dequantizeBytes(Tensor codes, Tensor scale, Tensor zero);
/// `codes - zero`, as i32.
Tensor centredBytes(Tensor codes, Tensor zero);

} // namespace tenon
