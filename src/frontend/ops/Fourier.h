#pragma once

#include "core/Tensor.h"

namespace tenon {

/// Two f64 tensors of one shape.
struct Complex {
  Tensor real;
  Tensor imaginary;

  /// `change` applied to both.
  Complex map(function_ref<Tensor(Tensor)> change) const {
    return {change(real), change(imaginary)};
  }
};

/// The discrete Fourier transform along the last axis, in `n log n` steps at every length.
Complex fourier(Complex x);
Complex inverseFourier(Complex x);

} // namespace tenon
