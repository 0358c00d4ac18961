#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Maps each contraction, and each pointwise op that can be computed on its tiles while they are in
/// the cache, to a number for that contraction. `ops` are in program order.
DenseMap<mlir::Operation *, int> findEpilogues(ArrayRef<mlir::Operation *> ops);

} // namespace tenon
