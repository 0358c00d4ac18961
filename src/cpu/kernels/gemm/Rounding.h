/// What the kernels that round floats to scaled integers share.

#pragma once

#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// Adding this rounds a float to an integer, which is then in the low bits.
inline constexpr double shifter = 3 << 22;
/// The least that a block is scaled by. Any less, and its reciprocal would overflow.
inline constexpr double smallestMagnitude = 0x1p-100;

/// The bits of floats without a sign are in the order of their values, and a NaN's are the most.
inline Val magnitudeBits(Val x) { return x.bitcast(x.code().getInt32Ty()) & INT32_MAX; }

} // namespace tenon::cpu
