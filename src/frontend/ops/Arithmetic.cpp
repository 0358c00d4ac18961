#include "frontend/ops/Arithmetic.h"

#include <numbers>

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

/// `e` and `m` of an f32 that is `2^e * m`, with `m` near 1. Where there are none, 0 and `x`.
std::pair<Tensor, Tensor> splitPowerOfTwo(Tensor x) {
  constexpr int fractionBits = 23;
  constexpr int bitsOfRootOfHalf = 0x3f3504f3;
  Tensor isSubnormal = x < 0x1p-126;
  Tensor bits = bitcast(where(isSubnormal, x * (1 << fractionBits), x), DType::I32);
  Tensor shift = shiftRight(bits - bitsOfRootOfHalf, fractionBits);
  Tensor exponent = convert(where(isSubnormal, shift - fractionBits, shift), DType::F32);
  Tensor isPlain = (x > 0) & (x < infinity);
  return {where(isPlain, exponent, 0),
          where(isPlain, bitcast(bits - shiftLeft(shift, fractionBits), DType::F32), x)};
}

/// Counts from the nearest power of `base`, whose exponent is from `least` to `most`.
Tensor logarithmOfDoubles(Tensor x, double base, double least, double most) {
  Tensor rough = log(x) / std::log(base);
  Tensor whole = where(abs(rough) < infinity, clip(round(rough), least, most), 0);
  return whole + log(x / map(Function::Pow, {base, whole})) / std::log(base);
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

Tensor floorQuotient(Tensor a, Tensor b) {
  // For sizes this form stays one expression. It would wrap near the ends of a type's range.
  if (a.dtype() == DType::I64 && a.carried() && !a.constant() && b.carried())
    return (a - floorMod(a, b)) / b;
  Tensor quotient = a / b;
  if (isUnsigned(a.dtype()))
    return quotient;
  return where(~equal(quotient * b, a) & ((a < 0) ^ (b < 0)), quotient - 1, quotient);
}

Tensor binaryLogarithm(Tensor x) {
  if (x.dtype() == DType::F64)
    return logarithmOfDoubles(x, 2, -1074, 1023);
  return widened(x, [](Tensor wide) {
    auto [exponent, fraction] = splitPowerOfTwo(wide);
    return exponent + log(fraction) * std::numbers::log2e;
  });
}

Tensor decimalLogarithm(Tensor x) {
  if (x.dtype() == DType::F64)
    return logarithmOfDoubles(x, 10, -307, 308);
  return widened(x, [](Tensor wide) {
    // log10(2) in two parts. The first has so few bits that its product is exact.
    constexpr double high = 19728.0 / 65536;
    constexpr double low = std::numbers::ln2 / std::numbers::ln10 - high;
    auto [exponent, fraction] = splitPowerOfTwo(wide);
    return exponent * high + (exponent * low + log(fraction) * std::numbers::log10e);
  });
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
  // A power of two keeps the squares in range and changes no digit, so 5 and 12 give just 13.
  double limit = a.dtype() == DType::F64 ? 0x1p400 : 0x1p45;
  Tensor larger = maximum(abs(widen(a)), abs(widen(b)));
  Tensor one = scalar(1, larger.dtype());
  Tensor scale =
      where(larger > limit, 1 / (limit * limit), where(larger < 1 / limit, limit * limit, one));
  Tensor length = sqrt(square(widen(a) * scale) + square(widen(b) * scale)) / scale;
  Tensor isInfinite = equal(abs(a), infinity) | equal(abs(b), infinity);
  return convert(where(isInfinite, infinity, length), a.dtype());
}

Tensor logAddExp(Tensor a, Tensor b) {
  // Equal infinities have no difference.
  Tensor distance = where(equal(a, b), 0, abs(a - b));
  return maximum(a, b) + map(Function::Log1p, {exp(-distance)});
}

} // namespace tenon
