#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Kernels that together compute `softmax(scores) x values`. That can be done for a block of keys
/// at a time, as flash attention does.
struct Attention {
  /// Queries times keys. Its epilogue has the scale, and any mask or bias.
  GenerateOp scores;
  /// Weights times values, with its own epilogue.
  GenerateOp output;

  // The weights of some rows may be replaced by zeros:

  /// Where they are NaN.
  bool clearsNaNs = false;
  /// Where all the scores are minus infinity.
  bool clearsEmptyRows = false;
  /// Where one of these booleans holds. Each depends on the row alone, and on no score.
  SmallVector<mlir::Value> clearingTests;
};

/// `kernels` are in program order, and each reads only its own rows of those before it.
std::optional<Attention> matchAttention(ArrayRef<GenerateOp> kernels);

} // namespace tenon
