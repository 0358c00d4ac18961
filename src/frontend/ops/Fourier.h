#pragma once

#include "core/Tensor.h"

namespace tenon {

/// Two float tensors of one shape. A transform takes f64.
struct Complex {
  Tensor real;
  Tensor imaginary;

  /// `change` applied to both.
  Complex map(function_ref<Tensor(Tensor)> change) const {
    return {change(real), change(imaginary)};
  }
};

Complex operator*(Complex a, Complex b);

/// Crops the last axis, or pads it with zeros.
Complex withLength(Complex x, Dim length);
/// The whole spectrum of a real signal of `length`, from its first half.
Complex mirrored(Complex half, Dim length);

/// The discrete Fourier transform along the last axis, in `n log n` steps at every length.
Complex fourier(Complex x);
Complex inverseFourier(Complex x);

/// `a0 - a1 * cos(t) + a2 * cos(2 t)` over one turn, in f64.
Tensor cosineWindow(Dim size, bool isPeriodic, double a0, double a1, double a2);

} // namespace tenon
