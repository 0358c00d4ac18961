/// Each series is a Taylor series and each fit is Chebyshev's, with a relative error under 2^-30.
/// The arguments come from f32, so none is subnormal and no square overflows.

#include "cpu/codegen/WideFunctions.h"

#include "cpu/codegen/DoubleLanes.h"

namespace tenon::cpu {
namespace {

using std::numbers::pi;
namespace Intrinsic = llvm::Intrinsic;

/// Pi in two positive parts. The product of the first with an integer up to 2^24 is exact.
constexpr double piHigh = 0x1.921fb54p1;
constexpr double piLow = 0x1.10b4611a62633p-29;
constexpr double largestAngle = 0x1p24;
/// The product of a whole quotient up to this and an f32 is exact.
constexpr double largestQuotient = 0x1p28;

Val root(Val x) { return intrinsic(Intrinsic::sqrt, x); }

/// e^x is `power * (1 + excess)`.
struct Exponential {
  Val power;
  Val excess;

  explicit Exponential(Val x) {
    // Far outside the range of f32, and inside that of f64.
    constexpr double limit = 200;
    x = atMost(atLeast(x, -limit), limit);
    Val shifted = fma(x, std::numbers::log2e, shifter);
    Val rest = fma(shifted - shifter, -std::numbers::ln2, x);
    power = fromBits((bitsOf(shifted) << fractionBits) + bitsOf(x.like(1)));
    excess = rest * series(rest, 9, [](int k) { return 1 / factorial(k + 1); });
  }

  Val value() const { return fma(power, excess, power); }
  Val lessOne() const { return fma(power, excess, power - 1); }
};

Val logarithm(Val x) {
  auto [e, m] = splitPower(x);
  Val s = (m - 1) / (m + 1);
  // The error of a power is that of its logarithm times up to 100, so this series is longer.
  Val result =
      fma(e, std::numbers::ln2, s * series(s * s, 7, [](int k) { return 2. / (2 * k + 1); }));
  return withEdgesOfLog(x, result);
}

Val logOfOnePlus(Val x) {
  // Below this, 1 + x would lose bits that f32 has.
  constexpr double small = 0x1p-20;
  return select(absolute(x) < small, x * fma(x, -0.5, 1), logarithm(x + 1));
}

/// The sine of `x + quarters * pi / 2`, for 0 or 1 quarters.
Val sine(Val x, int quarters) {
  Val shifted = fma(x, std::numbers::inv_pi, quarters * 0.5) + shifter;
  Val turns = shifted - shifter - quarters * 0.5;
  Val rest = fma(turns, -piLow, fma(turns, -piHigh, x));
  Val result =
      rest * series(rest * rest, 7, [](int k) { return alternating(k) / factorial(2 * k + 1); });
  return fromBits(bitsOf(result) ^ (bitsOf(shifted) << 63));
}

Val angleOf(Val y, Val x) {
  Val up = absolute(y), across = absolute(x);
  Val least = atMost(up, across), most = atLeast(up, across);
  // Measured from the nearer of an axis and a diagonal, the tangent is at most that of pi / 8.
  Val isDiagonal = least > most * (std::numbers::sqrt2 - 1);
  Val t = select(isDiagonal, least - most, least) / select(isDiagonal, least + most, most);
  Val angle = fma(t, series(t * t, 11, [](int k) { return alternating(k) / (2 * k + 1); }),
                  select(isDiagonal, x.like(pi / 4), x.like(0)));
  angle = select(isEqual(up, across), select(up > 0, x.like(pi / 4), x.like(0)), angle);
  angle = select(up > across, x.like(pi / 2) - angle, angle);
  angle = select(bitsOf(x) < 0, x.like(pi) - angle, angle);
  return select(isNaN(x), x, withSignOf(y, angle));
}

Val power(Val base, Val exponent) {
  auto isWhole = [](Val x) { return isEqual(intrinsic(Intrinsic::trunc, x), x); };
  Val size = absolute(base);
  Val result = select(isEqual(size, 1) & ~isNaN(exponent), size,
                      Exponential(exponent * logarithm(size)).value());
  result = select(isWhole(exponent) & ~isWhole(exponent * 0.5), withSignOf(base, result), result);
  result = select((base < 0) & (size < INFINITY) & ~isWhole(exponent), base.like(NAN), result);
  return select(isEqual(exponent, 0) | isEqual(base, 1), base.like(1), result);
}

Val otherLeg(Val x) { return root((x.like(1) - x) * (x + 1)); }

Val hyperbolicSine(Val x) {
  Val t = Exponential(absolute(x)).lessOne();
  return withSignOf(x, (t + t / (t + 1)) * 0.5);
}

Val hyperbolicCosine(Val x) {
  Val t = Exponential(x).value();
  return (t + x.like(1) / t) * 0.5;
}

Val areaSine(Val x) {
  Val size = absolute(x);
  Val result = logOfOnePlus(size + x * x / (root(fma(x, x, 1)) + 1));
  return select(size < INFINITY, withSignOf(x, result), x);
}

Val areaCosine(Val x) { return select(x < 1, x.like(NAN), logarithm(x + root(fma(x, x, -1)))); }

Val areaTangent(Val x) {
  Val size = absolute(x);
  return withSignOf(x, logOfOnePlus(size * 2 / (x.like(1) - size)) * 0.5);
}

Val complementaryError(Val x) {
  // From here on, the result is 0 in f32.
  constexpr double limit = 10.5;
  Val size = atMost(absolute(x), limit);
  // A fit of (x + 2) * exp(x^2) * erfc(x).
  Val scale = x.like(1) / (size + 2);
  Val fit = polynomial((size - 2) * scale,
                       {-2.78140066047e-06, 2.44859070406e-05, 0.000118523906535, 3.18361627667e-05,
                        -0.000649710017711, -0.000833824897477, 0.00308738056453, 0.00647822510176,
                        -0.0215102971996, -0.0364421373455, 0.27947207673, -0.68716068685,
                        1.02158270536});
  Val result = Exponential(size * size * -1).value() * fit * scale;
  return select(x < 0, x.like(2) - result, result);
}

/// For an `x` that is not negative.
Val logGamma(Val x) {
  constexpr int stirlingFrom = 8;
  // Gamma(x + 1) = x Gamma(x) brings a small x to between 1 and 3, where both zeros are.
  Val near = select(x < 1, x + 1, x), factors = select(x < 1, x, x.like(1));
  for (int step = 3; step < stirlingFrom; ++step) {
    factors = select(near >= 3, factors * (near - 1), factors);
    near = select(near >= 3, near - 1, near);
  }
  Val log = logarithm(select(x < stirlingFrom, factors, x));
  // A fit of log Gamma(x) / (x - 1) / (x - 2).
  Val fit = polynomial(near - 2,
                       {-2.30127718249e-06, 4.8487533968e-06, -1.04238132943e-06, 2.3377832871e-06,
                        -2.02442964381e-05, 4.35849880321e-05, -8.1824451192e-05, 0.000179888400805,
                        -0.000406040552293, 0.000916075365291, -0.00210808844267, 0.0049985523,
                        -0.0123841942306, 0.0329650048916, -0.100317301658, 0.422784335065});
  Val small = fma((near - 1) * (near - 2), fit, select(x < 1, log * -1, log));

  Val inverse = x.like(1) / x;
  Val tail = inverse * polynomial(inverse * inverse, {1. / 1260, -1. / 360, 1. / 12});
  return select(x < stirlingFrom, small, fma(x - 0.5, log - 1, tail + (std::log(2 * pi) - 1) / 2));
}

/// Exact, up to the largest quotient.
Val remainder(Val a, Val b) {
  Val rest = withSignOf(a, a - intrinsic(Intrinsic::trunc, a / b) * b);
  return select(absolute(a) < absolute(b), a, rest);
}

/// The lanes that are left to the C library, or null if there can be none.
Val rareLanes(Function function, ArrayRef<Val> x) {
  if (llvm::is_contained({Function::Sin, Function::Cos, Function::Tan}, function))
    return absolute(x[0]) > largestAngle;
  if (function == Function::Rem)
    return absolute(x[0]) > absolute(x[1]) * largestQuotient;
  return function == Function::Lgamma ? x[0] < 0 : Val();
}

using Operands = ArrayRef<Val>;
constexpr std::pair<Function, Val (*)(Operands)> functions[] = {
    {Function::Sin, [](Operands x) { return sine(x[0], 0); }},
    {Function::Cos, [](Operands x) { return sine(x[0], 1); }},
    {Function::Tan, [](Operands x) { return sine(x[0], 0) / sine(x[0], 1); }},
    {Function::Asin, [](Operands x) { return angleOf(x[0], otherLeg(x[0])); }},
    {Function::Acos, [](Operands x) { return angleOf(otherLeg(x[0]), x[0]); }},
    {Function::Atan, [](Operands x) { return angleOf(x[0], x[0].like(1)); }},
    {Function::Atan2, [](Operands x) { return angleOf(x[0], x[1]); }},
    {Function::Pow, [](Operands x) { return power(x[0], x[1]); }},
    {Function::Expm1, [](Operands x) { return withSignOf(x[0], Exponential(x[0]).lessOne()); }},
    {Function::Log1p, [](Operands x) { return logOfOnePlus(x[0]); }},
    {Function::Sinh, [](Operands x) { return hyperbolicSine(x[0]); }},
    {Function::Cosh, [](Operands x) { return hyperbolicCosine(x[0]); }},
    {Function::Asinh, [](Operands x) { return areaSine(x[0]); }},
    {Function::Acosh, [](Operands x) { return areaCosine(x[0]); }},
    {Function::Atanh, [](Operands x) { return areaTangent(x[0]); }},
    {Function::Erfc, [](Operands x) { return complementaryError(x[0]); }},
    {Function::Lgamma, [](Operands x) { return logGamma(x[0]); }},
    {Function::Rem, [](Operands x) { return remainder(x[0], x[1]); }},
};

} // namespace

Val emitWideFunction(Function function, ArrayRef<Val> operands, function_ref<Val()> exactly) {
  const auto *found = llvm::find_if(functions, [&](auto row) { return row.first == function; });
  if (found == std::end(functions))
    return {};
  Val x = operands.front();
  Code &code = x.code();
  Vals wide = llvm::map_to_vector<4>(operands, [&](Val operand) {
    return code.val(code.CreateFPExt(operand, operand.typeWith(code.getDoubleTy())));
  });
  Val result = code.val(code.CreateFPTrunc(found->second(wide), x.type()));
  Val rare = rareLanes(function, operands);
  return rare ? exceptWhere(rare, exactly, result) : result;
}

} // namespace tenon::cpu
