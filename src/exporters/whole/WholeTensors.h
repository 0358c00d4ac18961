/// For dialects that have no scalar code, such as StableHLO and TOSA.

#pragma once

#include "exporters/patterns/Pools.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::exporters {

/// Rewrites the scalar bodies of `function` as ops on whole tensors. It stays in the core dialect,
/// and gives the same results wherever it did not fail before. Afterwards:
///
/// - Each `tn.generate` is a pool that `keepsPool` has chosen, and each `tn.update` writes a block
///   or rows. See `Forms.h`.
/// - The indices of a `tn.gather` are in range and not negative. One from data is clamped.
/// - The steps of a `tn.slice` are positive constants, or -1.
/// - Each axis of a `tn.broadcast` is proved to keep its size, or to have had the size 1.
/// - Small tables of indices, and those that are worked out in f64, are constants.
void lowerToWholeTensors(mlir::func::FuncOp function,
                         function_ref<bool(const Pooling &)> keepsPool);

} // namespace tenon::exporters
