/// Each computes in the dtype of its operand: `widen` an f16 first.

#pragma once

#include "frontend/ops/Arithmetic.h"

#include <numbers>

namespace tenon {

inline Tensor relu(Tensor x) { return maximum(x, 0); }
inline Tensor leakyRelu(Tensor x, Operand slope) { return where(x < 0, x * slope, x); }
inline Tensor thresholdedRelu(Tensor x, double threshold) { return where(x > threshold, x, 0); }
inline Tensor sigmoid(Tensor x) { return 1 / (1 + exp(-x)); }
inline Tensor swish(Tensor x, double alpha = 1) { return x * sigmoid(scaled(x, alpha)); }
inline Tensor softsign(Tensor x) { return x / (1 + abs(x)); }
inline Tensor softplus(Tensor x) { return relu(x) + map(Function::Log1p, {exp(-abs(x))}); }

inline Tensor hardSigmoid(Tensor x, double alpha, double beta) {
  return clip(x * alpha + beta, 0, 1);
}

inline Tensor elu(Tensor x, double alpha) {
  return where(x < 0, scaled(map(Function::Expm1, {x}), alpha), x);
}

inline Tensor gelu(Tensor x) { return x * 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); }

inline Tensor geluByTanh(Tensor x) {
  constexpr double rootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 * (1 + tanh((x + square(x) * x * 0.044715) * rootOfTwoOverPi));
}

} // namespace tenon
