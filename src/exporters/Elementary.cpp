#include "exporters/Elementary.h"

#include "exporters/ErrorFunction.h"

#include <cmath>
#include <numbers>

namespace tenon::exporters {
namespace {

using enum Function;
using std::numbers::pi;

/// Beyond this, `x * x + 1` is `x * x` in any dtype.
constexpr double huge = 0x1p28;

Tensor withSignOf(Tensor sign, Tensor magnitude) {
  return where(isNegative(sign), -magnitude, magnitude);
}

/// The sum of `coefficient(k) * x^k` for each `k` below `count`.
Tensor series(Tensor x, int count, function_ref<double(int)> coefficient) {
  Tensor sum = scalar(coefficient(count - 1), x.dtype());
  for (int k = count - 2; k >= 0; --k)
    sum = sum * x + coefficient(k);
  return sum;
}

double inverseOdd(int k) { return 1.0 / (2 * k + 1); }

Tensor roundToEven(Tensor x) {
  Tensor below = floor(x);
  Tensor fraction = x - below;
  Tensor isOdd = floor(below * 0.5) * 2 < below;
  return where((fraction > 0.5) | (equal(fraction, 0.5) & isOdd), map(Ceil, {x}), below);
}

Tensor expMinusOne(Tensor x) {
  Tensor near = x * series(x, 8, [](int k) { return 1 / std::tgamma(k + 2); });
  return where(abs(x) < 0.5, near, exp(x) - 1);
}

Tensor logOnePlus(Tensor x) {
  Tensor ratio = x / (x + 2);
  return where(abs(x) < 0.4, 2 * ratio * series(ratio * ratio, 6, inverseOdd), log(x + 1));
}

Tensor angleOf(Tensor y, Tensor x) {
  Tensor shorter = minimum(abs(x), abs(y));
  Tensor longer = maximum(abs(x), abs(y));
  Tensor slope = where(equal(longer, 0), 0, where(equal(shorter, longer), 1, shorter / longer));
  // Turning by an eighth of a circle keeps the series short.
  Tensor turns = slope > std::tan(pi / 8);
  slope = where(turns, (slope - 1) / (slope + 1), slope);
  Tensor angle = slope * series(-(slope * slope), 9, inverseOdd);
  angle = where(turns, angle + pi / 4, angle);
  angle = where(abs(y) > abs(x), pi / 2 - angle, angle);
  return withSignOf(y, where(isNegative(x), pi - angle, angle));
}

/// A long division of f32, ten bits at a time. The divisor is split so that each product is exact.
Tensor floatRemainder(Tensor x, Tensor y) {
  constexpr int steps = 26;
  constexpr double radix = 1024, largest = 0x1p117;
  Tensor divisor = abs(y);
  Tensor unit = where(divisor > 1, scalar(0x1p13, x.dtype()), 1);
  Tensor small = divisor * (1 / unit);
  Tensor spread = small * 4097;
  Tensor high = (spread - (spread - small)) * unit;
  SmallVector<std::pair<Tensor, Tensor>> multiples = {{high, divisor - high}};
  while (multiples.size() < steps) {
    auto [upper, lower] = multiples.back();
    Tensor factor = where(upper < largest, scalar(radix, x.dtype()), 1);
    multiples.push_back({upper * factor, lower * factor});
  }
  Tensor rest = abs(x);
  for (auto [upper, lower] : llvm::reverse(multiples)) {
    Tensor digit = floor(rest * (1 / upper) + 0.5);
    rest = rest - digit * upper - digit * lower;
  }
  return where(abs(x) < divisor, x, withSignOf(x, where(rest < 0, rest + divisor, rest)));
}

Tensor integerPower(Tensor base, Tensor exponent) {
  std::optional<double> known = exponent.uniformValue();
  int64_t bits = bitsOf(base.dtype());
  if (known >= 0 && known < INT32_MAX)
    bits = llvm::bit_width(static_cast<uint64_t>(*known));
  Tensor result = full(base.shape(), 1, base.dtype());
  Tensor square = base;
  for (int64_t bit : llvm::seq(bits)) {
    result = where(equal(map(ShiftRight, {exponent, bit}) & 1, 1), result * square, result);
    square = square * square;
  }
  return isSigned(base.dtype()) ? where((exponent < 0) & ~equal(abs(base), 1), 0, result) : result;
}

/// Half of `exp(x)`, which is finite a little further than `exp(x)` is.
Tensor halfExp(Tensor x) {
  Tensor root = exp(x * 0.5);
  return root * 0.5 * root;
}

Tensor hyperbolicSine(Tensor x) {
  Tensor grown = map(Expm1, {abs(x)});
  return withSignOf(x, where(abs(x) < 40, (grown + grown / (grown + 1)) * 0.5, halfExp(abs(x))));
}

Tensor inverseHyperbolicSine(Tensor x) {
  Tensor size = abs(x);
  Tensor near = map(Log1p, {size + size * size / (sqrt(size * size + 1) + 1)});
  return withSignOf(x, where(size < huge, near, log(size) + std::numbers::ln2));
}

Tensor inverseHyperbolicCosine(Tensor x) {
  Tensor near = map(Log1p, {(x - 1) + sqrt((x - 1) * (x + 1))});
  return where(x < 1, NAN, where(x < huge, near, log(x) + std::numbers::ln2));
}

/// Stirling's series, after a shift that brings the argument into its range.
Tensor logGamma(Tensor x) {
  // B(2k) / (2k (2k - 1)), of the Bernoulli numbers.
  constexpr double terms[] = {1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                              1.0 / 1188, -691.0 / 360360, 1.0 / 156};
  int shift = x.dtype() == DType::F64 ? 12 : 3;
  Tensor size = abs(x);
  Tensor rising = size;
  for (int k : llvm::seq(1, shift))
    rising = rising * (size + k);
  Tensor isSmall = size < shift;
  Tensor z = where(isSmall, size + shift, size);
  Tensor result = (z - 0.5) * (log(z) - 1) + (std::log(2 * pi) - 1) / 2 +
                  series(1 / (z * z), std::size(terms), [&](int k) { return terms[k]; }) / z;
  result = where(isSmall, result - log(rising), result);
  result = where(equal(size, 1) | equal(size, 2), 0, result);
  Tensor sine = abs(map(Sin, {(x - map(Round, {x})) * pi}));
  result = where(x < 0, std::log(pi) - log(size) - log(sine) - result, result);
  return where(equal(size, INFINITY), size, result);
}

Tensor ofFloats(Function function, Tensor x, Tensor y) {
  auto cosineOfAngle = [&] { return sqrt((1 - x) * (1 + x)); };
  switch (function) {
  case Trunc:
    return where(x < 0, map(Ceil, {x}), floor(x));
  case Round:
    return roundToEven(x);
  case Rem:
    return floatRemainder(x, y);
  case Expm1:
    return expMinusOne(x);
  case Log1p:
    return logOnePlus(x);
  case Tan:
    return map(Sin, {x}) / map(Cos, {x});
  case Asin:
    return map(Atan2, {x, cosineOfAngle()});
  case Acos:
    return map(Atan2, {cosineOfAngle(), x});
  case Atan:
    return map(Atan2, {x, 1});
  case Atan2:
    return angleOf(x, y);
  case Sinh:
    return hyperbolicSine(x);
  case Cosh:
    return halfExp(abs(x)) + exp(-abs(x)) * 0.5;
  case Asinh:
    return inverseHyperbolicSine(x);
  case Acosh:
    return inverseHyperbolicCosine(x);
  case Atanh:
    return withSignOf(x, map(Log1p, {2 * abs(x) / (1 - abs(x))}) * 0.5);
  case Erf:
    return errorFunction(x);
  case Erfc:
    return errorComplement(x);
  case Lgamma:
    return logGamma(x);
  default:
    return {};
  }
}

} // namespace

Tensor isNegative(Tensor x) { return (x < 0) | (1 / x < 0); }

Tensor inSimplerFunctions(Function function, ArrayRef<Tensor> operands) {
  Tensor x = operands.front(), y = operands.back();
  if (isInteger(y.dtype()))
    return function == Pow ? integerPower(x, y) : function == Rem ? x - x / y * y : Tensor();
  if (!isFloat(x.dtype()))
    return {};
  DType wide = accumulatorOf(x.dtype());
  Tensor result = ofFloats(function, convert(x, wide), convert(y, wide));
  return result ? convert(result, x.dtype()) : result;
}

} // namespace tenon::exporters
