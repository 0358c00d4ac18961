/// Special functions. Each takes and gives f64 scalars, so call it in the body of a `generate`.
/// They sum series whose coefficients have closed forms, and are good to about 11 digits.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// The sum of `coefficient(k) * x^k` for `k` below `count`.
inline Tensor powerSeries(Tensor x, int count, function_ref<double(int)> coefficient) {
  Tensor sum = scalar(coefficient(count - 1), x.dtype());
  for (int k = count - 2; k >= 0; --k)
    sum = sum * x + coefficient(k);
  return sum;
}

/// As `where`, but it computes only the value that it takes.
inline Tensor either(Tensor test, function_ref<Tensor()> then, function_ref<Tensor()> otherwise) {
  return ifElse(test, [&] { return Tensors{then()}; }, [&] { return Tensors{otherwise()}; })[0];
}

// Bessel.cpp. The order is 0 or 1.

Tensor besselJ(int order, Tensor x);
Tensor besselY(int order, Tensor x);
/// `exp(-abs(x)) * I(x)`
Tensor scaledBesselI(int order, Tensor x);
/// `exp(x) * K(x)`
Tensor scaledBesselK(int order, Tensor x);
Tensor airyAi(Tensor x);

// Gamma.cpp

Tensor digamma(Tensor x);
/// The Hurwitz zeta function: the sum of `(q + k)^-s` over all `k` from 0.
Tensor zeta(Tensor s, Tensor q);
/// The regularised incomplete gamma function `P(a, x)`, or with `isUpper` `1 - P(a, x)`.
Tensor incompleteGamma(Tensor a, Tensor x, bool isUpper);

// ErrorFunction.cpp

/// `exp(x^2) * erfc(x)`
Tensor scaledErfc(Tensor x);
Tensor inverseErf(Tensor y);
/// Winitzki's approximation of `inverseErf(y)^2`, from `log(1 - y^2)`. It takes any float tensor.
Tensor roughSquareOfInverseErf(Tensor logarithm);
/// The logarithm and the inverse of the standard normal distribution function.
Tensor logNormalCdf(Tensor x);
Tensor inverseNormalCdf(Tensor p);

} // namespace tenon
