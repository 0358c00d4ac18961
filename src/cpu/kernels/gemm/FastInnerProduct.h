/// Winograd's inner product of 1968 makes one multiplication do for two:
///
///     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
///
/// The last two terms, the excess, belong to a row or a column alone, and so are summed when that
/// is rounded. With integers the result is exact. It gains where a core adds in more pipes than it
/// multiplies in.

#pragma once

#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// Of so many words, three couples are multiplied this way and two words plainly. That loads four
/// pipes, of which two multiply, about equally.
inline constexpr int64_t fastTurnWords = 8;

/// Whether that word of a block and the next are a couple.
inline bool startsCouple(int64_t word) { return word % fastTurnWords % 3 == 0; }

/// Adds the products of a couple, and their excess. Each word is two i16, whose sums must fit i16.
Val addCouple(Val sums, ArrayRef<Val> left, ArrayRef<Val> right);

/// Adds the excess of `words`, whose lanes are whole turns of a row.
Val addRowExcess(Val sums, Val words);

/// Adds the excess of whole turns of `lines`, whose lanes are columns.
Val addColumnExcess(Val sums, ArrayRef<Val> lines);

} // namespace tenon::cpu
