#include "frontend/ops/Arithmetic.h"

namespace tenon {
namespace {

/// `floorMod` on what comes from shapes, in the form that proofs of divisibility need.
Tensor carriedMod(Tensor a, Tensor b) {
  Dims shape = broadcastShapes(a.shape(), b.shape());
  std::optional<Dims> dividends = broadcastTo(a, shape).carried();
  std::optional<Dims> divisors = broadcastTo(b, shape).carried();
  if (!dividends || !divisors ||
      !llvm::all_of(*divisors, [](Dim divisor) { return proves(ge(divisor, 1)); }))
    return {};
  Dims remainders;
  for (auto [dividend, divisor] : llvm::zip(*dividends, *divisors))
    remainders.push_back(mod(dividend, divisor));
  return convert(reshape(fromDims(remainders), shape), a.dtype());
}

/// Absent unless a few products and a root give the power.
Tensor simplePower(Tensor x, double exponent) {
  if (exponent < 0 && isFloat(x.dtype())) {
    Tensor inverse = simplePower(x, -exponent);
    return inverse ? 1 / inverse : inverse;
  }
  if (exponent == 0.5 && isFloat(x.dtype()))
    return sqrt(x);
  if (exponent == 1)
    return x;
  if (exponent == 2)
    return square(x);
  if (exponent == 3)
    return square(x) * x;
  return exponent == 4 ? square(square(x)) : Tensor();
}

} // namespace

Tensor exactInteger(int64_t value, DType dtype) {
  return constant(Array::ofIntegers(dtype, {}, value));
}

Tensor scaled(Tensor x, double factor) {
  if (factor == 1)
    return x;
  if (isFloat(x.dtype()) || factor == std::trunc(factor))
    return x * factor;
  return convert(toReal(x) * factor, x.dtype());
}

Tensor sign(Tensor x) {
  Tensor positive = where(x > 0, 1, x);
  return isUnsigned(x.dtype()) ? positive : where(x < 0, -1, positive);
}

Tensor floorMod(Tensor a, Tensor b) {
  if (a.dtype() == b.dtype() && isSigned(a.dtype()) && a.carried() && !a.constant() && b.carried())
    if (Tensor result = carriedMod(a, b))
      return result;
  Tensor remainder = map(Function::Rem, {a, b});
  if (isUnsigned(a.dtype()))
    return remainder;
  Tensor isZero = equal(remainder, 0);
  Tensor result = where(~isZero & ((remainder < 0) ^ (b < 0)), remainder + b, remainder);
  if (!isFloat(a.dtype()))
    return result;
  return where(isZero, where(b < 0, -abs(remainder), abs(remainder)), result);
}

Tensor power(Tensor base, Tensor exponent) {
  if (std::optional<double> value = exponent.uniformValue())
    if (Tensor result = simplePower(widen(base), *value))
      return broadcastTo(convert(result, base.dtype()),
                         broadcastShapes(base.shape(), exponent.shape()));
  DType common = base.dtype();
  if (exponent.dtype() != common) {
    if (isInteger(common))
      common = isFloat(exponent.dtype()) ? DType::F64 : DType::I64;
    else
      common = exponent.dtype() == DType::F64 ? DType::F64 : accumulatorOf(common);
  }
  return convert(map(Function::Pow, {convert(base, common), convert(exponent, common)}),
                 base.dtype());
}

Tensor power(Tensor base, double exponent) { return power(base, scalar(exponent, base.dtype())); }

Tensor hypotenuse(Tensor a, Tensor b) {
  Tensor larger = maximum(abs(a), abs(b));
  Tensor length = larger * sqrt(1 + square(minimum(abs(a), abs(b)) / larger));
  Tensor isInfinite = equal(abs(a), infinity) | equal(abs(b), infinity);
  return where(isInfinite, infinity, where(equal(larger, 0), 0, length));
}

Tensor logAddExp(Tensor a, Tensor b) {
  // Equal infinities have no difference.
  Tensor distance = where(equal(a, b), 0, abs(a - b));
  return maximum(a, b) + map(Function::Log1p, {exp(-distance)});
}

} // namespace tenon
