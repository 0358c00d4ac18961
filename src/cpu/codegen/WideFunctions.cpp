/// Every polynomial is a Taylor series, cut off where its relative error is under 2^-30. The
/// arguments come from f32, so none is subnormal and no square overflows.

#include "cpu/codegen/WideFunctions.h"

#include "cpu/codegen/Approximations.h"

#include <cmath>
#include <numbers>

namespace tenon::cpu {
namespace {

using std::numbers::pi;
namespace Intrinsic = llvm::Intrinsic;

constexpr int fractionBits = 52;
/// Adding this rounds to an integer, which is then in the low bits.
constexpr double shifter = 0x3p51;
/// Pi in two positive parts. The product of the first with an integer up to 2^24 is exact.
constexpr double piHigh = 0x1.921fb54p1;
constexpr double piLow = 0x1.10b4611a62633p-29;
constexpr double largestAngle = 0x1p24;

Val bitsOf(Val x) { return x.bitcast(x.code().getInt64Ty()); }
Val fromBits(Val bits) { return bits.bitcast(bits.code().getDoubleTy()); }
Val absolute(Val x) { return intrinsic(Intrinsic::fabs, x); }
Val root(Val x) { return intrinsic(Intrinsic::sqrt, x); }
Val withSignOf(Val sign, Val x) { return intrinsic(Intrinsic::copysign, {x, sign}); }

/// The sum of `coefficient(k) * x^k` for `k` below `terms`.
Val series(Val x, int terms, function_ref<double(int)> coefficient) {
  return polynomial(x, llvm::map_to_vector(llvm::reverse(llvm::seq(terms)), coefficient));
}

double alternating(int k) { return k % 2 == 0 ? 1 : -1; }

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
    excess = rest * series(rest, 9, [](int k) { return 1 / std::tgamma(k + 2); });
  }

  Val value() const { return fma(power, excess, power); }
  Val lessOne() const { return fma(power, excess, power - 1); }
};

Val logarithm(Val x) {
  // x = 2^e m, with m between sqrt(1/2) and sqrt(2).
  Val exponent = (bitsOf(x) - bitsOf(x.like(std::numbers::sqrt2 / 2))) >> fractionBits;
  Val m = fromBits(bitsOf(x) - (exponent << fractionBits));
  Val e = fromBits(exponent + bitsOf(x.like(shifter))) - shifter;
  Val s = (m - 1) / (m + 1);
  // The error of a power is that of its logarithm times up to 100, so this series is longer.
  Val result =
      fma(e, std::numbers::ln2, s * series(s * s, 7, [](int k) { return 2. / (2 * k + 1); }));
  Val special = select(isEqual(x, 0), x.like(-INFINITY), select(x < 0, x.like(NAN), x));
  return select((x > 0) & (x < INFINITY), result, special);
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
      rest * series(rest * rest, 7, [](int k) { return alternating(k) / std::tgamma(2 * k + 2); });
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
  if (!llvm::is_contained({Function::Sin, Function::Cos, Function::Tan}, function))
    return result;
  Val isLarge = absolute(x) > largestAngle;
  return code.choose(
      any(isLarge), [&] { return Vals{select(isLarge, exactly(), result)}; },
      [&] { return Vals{result}; })[0];
}

} // namespace tenon::cpu
