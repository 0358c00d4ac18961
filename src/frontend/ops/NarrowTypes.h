/// Conversions of the 8-, 6-, 4- and 2-bit types, which the core only stores.

#pragma once

#include "core/Tensor.h"

namespace tenon {

bool isNarrowInteger(DType dtype);
/// The least and the greatest value of an integer type, narrow or not.
std::pair<double, double> integerRange(DType dtype);

/// The exact values of a narrow type, as i8 or f32. Any other tensor stays as it is.
Tensor decodeNarrow(Tensor x);

struct Narrowing {
  enum class Rounding : uint8_t { Up, Down, Nearest };

  /// Whether a float beyond the largest becomes that, rather than an infinity or NaN.
  bool saturates = true;
  /// Whether that holds of infinities too, in the types that have one zero.
  bool saturatesInfinity = true;
  /// For `F8E8M0`. Other floats round to the nearest, with ties to even.
  Rounding rounding = Rounding::Up;
};

/// `convert`, from and to any dtype. A narrow integer keeps the low bits of an integer. A float
/// that it cannot hold, for which ONNX defines nothing, gives 0 as it does in `ml_dtypes`.
Tensor convertAny(Tensor x, DType dtype, const Narrowing &narrowing = {});

} // namespace tenon
