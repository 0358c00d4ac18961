/// The float ops between the sums of a quantised layer and its codes, as TOSA's integer rescale.

#pragma once

#include "core/ir/Ops.h"

namespace tenon::tosa {

/// `((x - inputZero) * multiplier >> shift) + outputZero`, rounded, and kept from `low` to `high`.
struct Rescale {
  /// One, or one for each position along the last axis.
  ArrayRef<int64_t> multipliers, shifts;
  int64_t inputZero, outputZero, low, high;
};

/// An op of this name stands in the core function for a rescale from i32 or i8 to i8.
inline constexpr llvm::StringLiteral rescaleName = "tosa.rescale";

/// Builds the result of `op` with such an op, if it quantises scaled integers by constants. A tie
/// then rounds up, where the core's goes to the even code.
Tensor asRescale(mlir::Operation *op);
Rescale rescaleOf(mlir::Operation *op);

} // namespace tenon::tosa
