/// What the functions that are computed in f64 lanes have in common.

#pragma once

#include "cpu/codegen/Approximations.h"

#include <cmath>
#include <numbers>

namespace tenon::cpu {

inline constexpr int fractionBits = 52;
/// Adding this rounds to an integer, which is then in the low bits.
inline constexpr double shifter = 0x3p51;

inline Val bitsOf(Val x) { return x.bitcast(x.code().getInt64Ty()); }
inline Val fromBits(Val bits) { return bits.bitcast(bits.code().getDoubleTy()); }
inline Val absolute(Val x) { return intrinsic(llvm::Intrinsic::fabs, x); }
inline Val withSignOf(Val sign, Val x) { return intrinsic(llvm::Intrinsic::copysign, {x, sign}); }

constexpr double alternating(int k) { return k % 2 == 0 ? 1 : -1; }
constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

/// The sum of `coefficient(k) * x^k` for `k` below `terms`.
inline Val series(Val x, int terms, function_ref<double(int)> coefficient) {
  return polynomial(x, llvm::map_to_vector(llvm::reverse(llvm::seq(terms)), coefficient));
}

/// `e` and `m`, where the normal number `x` is `2^e * m`, and `m` is between sqrt(1/2) and sqrt(2).
inline std::pair<Val, Val> splitPower(Val x) {
  Val exponent = (bitsOf(x) - bitsOf(x.like(std::numbers::sqrt2 / 2))) >> fractionBits;
  return {fromBits(exponent + bitsOf(x.like(shifter))) - shifter,
          fromBits(bitsOf(x) - (exponent << fractionBits))};
}

/// The logarithm of `x`, given what it is where `x` is positive and finite.
inline Val withEdgesOfLog(Val x, Val inside) {
  Val special = select(isEqual(x, 0), x.like(-INFINITY), select(x < 0, x.like(NAN), x));
  return select((x > 0) & (x < INFINITY), inside, special);
}

/// `usual`, but `exactly()` in the lanes that are `rare`. That runs only if there are any.
inline Val exceptWhere(Val rare, function_ref<Val()> exactly, Val usual) {
  return usual.code().choose(
      any(rare), [&] { return Vals{select(rare, exactly(), usual)}; },
      [&] { return Vals{usual}; })[0];
}

} // namespace tenon::cpu
