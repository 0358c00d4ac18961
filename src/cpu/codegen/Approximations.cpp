/// Coefficients, highest power first, are minimax fits of the relative error on the stated range,
/// found by iteratively reweighted least squares.

#include "cpu/codegen/Approximations.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsX86.h"

#include <cmath>
#include <numbers>

namespace tenon::cpu {
namespace {

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double ln2High = 355.0 / 512;
constexpr double ln2Low = std::numbers::ln2 - ln2High;
constexpr int fractionBits = 23;
constexpr int exponentBias = 127;
/// Adding this rounds to an integer, which is then in the low bits.
constexpr double shifter = 3 << (fractionBits - 1);
/// An argument at which exp has overflowed.
constexpr double infiniteExp = 89;

Val powerOfTwo(Val exponent) {
  return ((exponent + exponentBias) << fractionBits).bitcast(exponent.code().getFloatTy());
}

/// `x * above(x^2) / below(x^2)`, for an odd function that rounds to 1 from `limit` on.
Val saturatingRatio(Val x, double limit, ArrayRef<double> above, ArrayRef<double> below) {
  // Past the limit, the ratio goes on in a straight line.
  Val square = atMost(x * x, limit * limit);
  return atLeast(atMost(x * polynomial(square, above) / polynomial(square, below), 1), -1);
}

/// Whether AVX-512's instruction for `x * 2^n` takes `x`.
bool hasScaling(Val x) {
  return x.lanes() == 16 && x.code().target().level == Target::Level::X86V4;
}

/// AVX-512's instructions take this to round as usual.
constexpr int currentRounding = 4;

/// One of those on floats, for each register of `a`, and of `b` if that is a vector.
Val inRegisters(llvm::Intrinsic::ID instruction, Val a, Val b) {
  Code &code = a.code();
  SmallVector<llvm::Value *> results;
  for (unsigned first = 0; first < a.lanes(); first += 16) {
    auto part = [&](Val x) -> llvm::Value * {
      return x.isVector() ? code.CreateShuffleVector(x, llvm::createSequentialMask(first, 16, 0))
                          : x;
    };
    results.push_back(
        code.CreateIntrinsic(instruction, {part(a), part(b), code.zeros(16), code.getInt16(0xffff),
                                           code.getInt32(currentRounding)}));
  }
  return code.val(results.size() == 1 ? results.front() : llvm::concatenateVectors(code, results));
}

/// `factor * e^(x - n ln 2)`, where that power is within ln 2 / 2 of 0.
Val expOfRemainder(Val x, Val n, double factor) {
  SmallVector<double> coefficients = {
      0.00138145599, 0.00836873581, 0.0416683899, 0.166665205, 0.499999934, 1, 1};
  for (double &coefficient : coefficients)
    coefficient *= factor;
  return polynomial(fma(n, -ln2Low, fma(n, -ln2High, x)), coefficients);
}

/// With no subnormal result to give, one power of two will do. It is 2^(n - 1), as n may be 128.
Val expWithoutSubnormals(Val x) {
  // Here n is -126, and the bits of that power are those of 0.
  constexpr double lowest = -87.3;
  constexpr double biasedShifter = shifter + exponentBias - 1;
  Val clamped = atMost(atLeast(x, lowest), infiniteExp);
  Val shifted = fma(clamped, std::numbers::log2e, biasedShifter);
  Val exponent = shifted.bitcast(x.code().getInt32Ty()) << fractionBits;
  return expOfRemainder(clamped, shifted - biasedShifter, 2) *
         exponent.bitcast(x.code().getFloatTy());
}

} // namespace

Val polynomial(Val x, ArrayRef<double> coefficients) {
  Val sum = x.like(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = fma(sum, x, coefficient);
  return sum;
}

Val approximateExp(Val x) {
  if (x.code().flushesSubnormals && !hasScaling(x))
    return expWithoutSubnormals(x);
  // Below this the result is 0.
  constexpr double lowest = -104;
  llvm::Type *integer = x.code().getInt32Ty();

  Val clamped = atMost(hasScaling(x) ? x : atLeast(x, lowest), infiniteExp);
  Val shifted = fma(clamped, std::numbers::log2e, shifter);
  Val n = shifted - shifter;
  Val power = expOfRemainder(clamped, n, 1);

  // An outright 0 spares masked attention scores an underflow, which some CPUs take a hundred
  // cycles for.
  if (Code &code = x.code(); hasScaling(x)) {
    return code.val(code.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
                                         {power, n, x.like(0),
                                          code.CreateBitCast(~(x < lowest), code.getInt16Ty()),
                                          code.getInt32(currentRounding)}));
  }
  // 2^n may be no normal number, so it is applied in halves.
  Val exponent = shifted.bitcast(integer) - x.like(shifter).bitcast(integer);
  Val half = exponent >> 1;
  return power * powerOfTwo(half) * select(x < lowest, x.like(0), powerOfTwo(exponent - half));
}

Val approximateExpOfNegative(Val x, Val scale) {
  // 2^r for r from 0 to 1.
  static constexpr double coefficients[] = {0.00186713021, 0.00901703002, 0.0557999133,
                                            0.24016445,    0.693151312,   1};
  Code &code = x.code();
  // In the coefficients, the scale costs nothing.
  auto powerOf = [&](Val fraction) {
    Val sum = scale * coefficients[0];
    for (double coefficient : ArrayRef(coefficients).drop_front())
      sum = fma(sum, fraction, scale * coefficient);
    return sum;
  };
  Val exponent = x * std::numbers::log2e;
  if (x.lanes() % 16 == 0 && code.target().level == Target::Level::X86V4) {
    constexpr int roundDown = 9;
    Val fraction = inRegisters(llvm::Intrinsic::x86_avx512_mask_reduce_ps_512, exponent,
                               code.val(code.getInt32(roundDown)));
    return inRegisters(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512, powerOf(fraction), exponent);
  }
  // At this bound, the bits of the power of two are those of 0.
  exponent = atLeast(exponent, -exponentBias);
  Val whole = intrinsic(llvm::Intrinsic::floor, exponent);
  Val bits = (whole + (shifter + exponentBias)).bitcast(code.getInt32Ty()) << fractionBits;
  return powerOf(exponent - whole) * bits.bitcast(code.getFloatTy());
}

Val approximateLog(Val x) {
  Code &code = x.code();
  Val isSubnormal = x < 0x1p-126;
  Val bits = select(isSubnormal, x * 0x1p23, x).bitcast(code.getInt32Ty());

  // x = 2^e m, with m between sqrt(1/2) and sqrt(2).
  Val exponent =
      (bits - x.like(std::numbers::sqrt2 / 2).bitcast(code.getInt32Ty())) >> fractionBits;
  Val m = (bits - (exponent << fractionBits)).bitcast(code.getFloatTy());
  Val e =
      code.val(code.CreateSIToFP(select(isSubnormal, exponent - fractionBits, exponent), x.type()));

  // log m = 2 atanh(s) by its series, where f = m - 1 is exact, and 2s = f - fs.
  Val f = m - 1;
  Val s = f / (m + 1);
  Val square = s * s;
  Val correction = s * (square * polynomial(square, {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3}) - f);
  Val result = fma(e, ln2High, f + fma(e, ln2Low, correction));

  Val special = select(isEqual(x, 0), x.like(-INFINITY), select(x < 0, x.like(NAN), x));
  return select((x > 0) & (x < INFINITY), result, special);
}

Val approximateTanh(Val x) {
  return saturatingRatio(x, 9.02, {1.33190969e-08, 2.05835022e-05, 0.00349403592, 0.133797184, 1},
                         {7.76203024e-07, 0.000328309485, 0.0258710776, 0.467130333, 1});
}

Val approximateErf(Val x) {
  return saturatingRatio(
      x, 3.92,
      {2.05008564e-06, 0.000284883543, 0.00376564357, 0.0527488068, 0.190407053, 1.12837911},
      {3.80917409e-05, 0.00116254238, 0.0149692697, 0.11410936, 0.502076626, 1});
}

} // namespace tenon::cpu
