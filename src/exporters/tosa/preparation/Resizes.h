/// The core has no op for a resize, so it is known by its tables of indices and weights.

#pragma once

#include "core/ir/Ops.h"

#include <array>

namespace tenon::tosa {

struct Resize {
  /// The output `i` lies at `(i * denominator + offset) / numerator` of the input's axis.
  struct Line {
    int64_t numerator = 1;
    int64_t denominator = 1;
    int64_t offset = 0;
    int64_t size = 1;

    // These take the size of the input.
    int64_t border(int64_t length) const {
      return denominator * (size - 1) - numerator * (length - 1) + offset;
    }
    bool isAllowed(int64_t length) const;
  };

  bool isLinear = false;
  std::array<Line, 2> lines;
};

/// An op of this name stands in the core function for a resize of two neighbouring axes.
inline constexpr llvm::StringLiteral resizeName = "tosa.resize";

/// Builds such an op, if `op` ends a resize that TOSA has.
Tensor asResize(mlir::Operation *op);
/// Also returns the first of its axes.
std::pair<int64_t, Resize> resizeOf(mlir::Operation *op);

} // namespace tenon::tosa
