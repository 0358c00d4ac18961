/// Rules for pointwise ops. Each computes f16 and bf16 in f32, and rounds once.

#pragma once

#include "frontend/aten/Rules.h"

namespace tenon::aten {

/// The dtype of a result, given that of its promoted operands.
enum class Yields : uint8_t {
  Same,
  /// f32 for integers and booleans, which are converted first.
  Float,
  /// The operands are compared in their common dtype.
  Bool,
};

using PointwiseBody = std::function<Tensor(ArrayRef<Tensor> operands, const Call &)>;

/// An op whose first `arity` arguments, tensors or numbers, are promoted to one dtype. One that is
/// `None` is absent.
Rule pointwise(size_t arity, Yields yields, PointwiseBody body);

inline Rule unary(Yields yields, std::function<Tensor(Tensor)> body) {
  return pointwise(1, yields, [=](ArrayRef<Tensor> x, const Call &) { return body(x[0]); });
}
inline Rule binary(Yields yields, std::function<Tensor(Tensor, Tensor)> body) {
  return pointwise(2, yields, [=](ArrayRef<Tensor> x, const Call &) { return body(x[0], x[1]); });
}

/// `x + y` and `x * y`, which on booleans are "or" and "and".
inline Tensor plus(Tensor x, Tensor y) { return x.dtype() == DType::Bool ? x | y : x + y; }
inline Tensor times(Tensor x, Tensor y) { return x.dtype() == DType::Bool ? x & y : x * y; }
/// `x` times the argument at `position`, with no op for a factor of 1 or `None`.
Tensor timesArgument(Tensor x, const Call &call, size_t position);

/// Python's `//`.
Tensor floorDivide(Tensor a, Tensor b);

} // namespace tenon::aten
