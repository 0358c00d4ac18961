/// Pointwise functions that are made of the core's.

#pragma once

#include "core/Tensor.h"

#include <limits>

namespace tenon {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// f16 and bf16 as f32, and anything else as it is. An absent tensor stays absent.
inline Tensor widen(Tensor x) { return x ? convert(x, accumulatorOf(x.dtype())) : x; }
/// `compute(widen(x))`, rounded once to the dtype of `x`.
inline Tensor widened(Tensor x, function_ref<Tensor(Tensor)> compute) {
  return convert(compute(widen(x)), x.dtype());
}
/// As `widen`, with integers as f64.
inline Tensor toReal(Tensor x) { return isFloat(x.dtype()) ? widen(x) : convert(x, DType::F64); }
/// A scalar with all 64 bits of `value`, which a `double` cannot hold.
Tensor exactInteger(int64_t value, DType dtype = DType::I64);

inline Tensor ceil(Tensor x) { return map(Function::Ceil, {x}); }
/// Ties go to the even integer.
inline Tensor round(Tensor x) { return map(Function::Round, {x}); }
inline Tensor sin(Tensor x) { return map(Function::Sin, {x}); }
inline Tensor cos(Tensor x) { return map(Function::Cos, {x}); }
inline Tensor shiftLeft(Operand x, Operand count) { return map(Function::ShiftLeft, {x, count}); }
inline Tensor shiftRight(Operand x, Operand count) { return map(Function::ShiftRight, {x, count}); }
inline Tensor square(Tensor x) { return x * x; }
inline Tensor isNaN(Tensor x) { return ~equal(x, x); }
inline Tensor clip(Operand x, Operand low, Operand high) { return minimum(maximum(x, low), high); }
/// `x * factor`, with no op for a factor of 1. An integer is scaled as a real, and truncated.
Tensor scaled(Tensor x, double factor);

Tensor sign(Tensor x);
/// The remainder that has the sign of `b`.
Tensor floorMod(Tensor a, Tensor b);
/// The quotient of integers, rounded down.
Tensor floorQuotient(Tensor a, Tensor b);
/// Both give whole numbers for the powers of their base.
Tensor binaryLogarithm(Tensor x);
Tensor decimalLogarithm(Tensor x);
/// Has the dtype of `base`. The exponent may have any.
Tensor power(Tensor base, Tensor exponent);
Tensor power(Tensor base, double exponent);
/// `sqrt(a * a + b * b)`, without overflow.
Tensor hypotenuse(Tensor a, Tensor b);
/// `log(exp(a) + exp(b))`, without overflow.
Tensor logAddExp(Tensor a, Tensor b);

} // namespace tenon
