/// Every series is a Taylor series, cut off where its relative error is under 2^-55.

#include "cpu/codegen/DoubleFunctions.h"

#include "cpu/codegen/DoubleLanes.h"

namespace tenon::cpu {
namespace {

/// ln 2 in two parts. The product of the first with an exponent is exact.
constexpr double ln2High = 0x1.62e42feep-1;
constexpr double ln2Low = 0x1.a39ef35793c76p-33;
/// Pi / 2 in four parts. The products of the first three with an integer up to 2^20 are exact.
constexpr double quarterTurn[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                  0x1.b839a252049c1p-104};
constexpr double largestAngle = 0x1p20;

Val powerOfTwo(Val exponent) {
  constexpr int bias = 1023;
  return fromBits((exponent + bias) << fractionBits);
}

/// e^x is `2^exponent * (1 + excess)`.
struct Exponential {
  Val exponent;
  Val excess;

  explicit Exponential(Val x) {
    Val shifted = fma(x, std::numbers::log2e, shifter);
    Val n = shifted - shifter;
    Val rest = fma(n, -ln2Low, fma(n, -ln2High, x));
    exponent = bitsOf(shifted) - bitsOf(x.like(shifter));
    excess = fma(rest * rest, series(rest, 12, [](int k) { return 1 / factorial(k + 2); }), rest);
  }
};

Val exponential(Val x) {
  // Beyond these, the result is 0 or infinite.
  constexpr double lowest = -746, highest = 710;
  Exponential power(atMost(atLeast(x, lowest), highest));
  // The power of two may be no normal number, so it is applied in halves.
  Val half = power.exponent >> 1;
  return (power.excess + 1) * powerOfTwo(half) * powerOfTwo(power.exponent - half);
}

Val logarithm(Val x) {
  Val isSubnormal = x < 0x1p-1022;
  auto [e, m] = splitPower(select(isSubnormal, x * 0x1p52, x));
  e = select(isSubnormal, e - fractionBits, e);
  // log m = 2 atanh(s), where f = m - 1 is exact, and 2s = f - fs.
  Val f = m - 1;
  Val s = f / (m + 1);
  Val correction = s * (s * s * series(s * s, 10, [](int k) { return 2. / (2 * k + 3); }) - f);
  return withEdgesOfLog(x, fma(e, ln2High, f + fma(e, ln2Low, correction)));
}

/// The sine of `x + quarters * pi / 2`.
Val sine(Val x, int quarters) {
  Val shifted = fma(x, 2 * std::numbers::inv_pi, shifter);
  Val rest = x;
  for (double part : quarterTurn)
    rest = fma(shifted - shifter, -part, rest);
  Val square = rest * rest;
  auto tail = [&](int first) {
    return square *
           series(square, 8, [=](int k) { return -alternating(k) / factorial(2 * k + first); });
  };
  Val quadrant = bitsOf(shifted) + quarters;
  Val result =
      select(isEqual(quadrant & 1, 0), withSignOf(rest, fma(rest, tail(3), rest)), tail(2) + 1);
  return fromBits(bitsOf(result) ^ ((quadrant >> 1) << 63));
}

Val hyperbolicTangent(Val x) {
  // From here on, the result rounds to 1.
  constexpr double limit = 20;
  Exponential twice(atMost(absolute(x), limit) * 2);
  Val power = powerOfTwo(twice.exponent);
  Val lessOne = fma(power, twice.excess, power - 1);
  return withSignOf(x, lessOne / (lessOne + 2));
}

Val errorFunction(Val x) {
  // From here on, the result rounds to 1.
  constexpr double limit = 6;
  Val size = atMost(absolute(x), limit);
  Val square = size * size;
  // With the first coefficient less 1, whose product with x is exact.
  auto coefficient = [](int k) {
    return k == 0 ? 0.12837916709551257
                  : 2 * std::numbers::inv_sqrtpi * alternating(k) / factorial(k) / (2 * k + 1);
  };
  Val small = fma(size, series(square, 19, coefficient), size);
  // A Chebyshev fit of (x + 2) * exp(x^2) * erfc(x) from 1 to 6.
  Val scale = x.like(1) / (size + 2);
  Val fit = polynomial((size - 2) * scale,
                       {5.8102347075873869e-07, 4.2989354780933098e-06, -6.7129733416293261e-07,
                        -1.6411056226469104e-05, -2.1750148531080122e-05, 3.4200316860862423e-05,
                        0.00014447289517758064, 3.4366741658684746e-05, -0.00066307344097724054,
                        -0.00083729582877868994, 0.0030906120516489208, 0.0064791850616275244,
                        -0.021510661889293427, -0.036442231506806651, 0.27947209255605326,
                        -0.68716068441381084, 1.021582705242023});
  return withSignOf(x, select(size < 1, small, x.like(1) - exponential(square * -1) * fit * scale));
}

} // namespace

Val emitDoubleFunction(Function function, Val x, function_ref<Val()> exactly) {
  switch (function) {
  case Function::Exp:
    return exponential(x);
  case Function::Log:
    return logarithm(x);
  case Function::Tanh:
    return hyperbolicTangent(x);
  case Function::Erf:
    return errorFunction(x);
  case Function::Sin:
  case Function::Cos:
    return exceptWhere(absolute(x) > largestAngle, exactly, sine(x, function == Function::Cos));
  default:
    return {};
  }
}

} // namespace tenon::cpu
