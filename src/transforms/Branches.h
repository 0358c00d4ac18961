#pragma once

#include "core/ir/Ops.h"

#include <array>

namespace tenon {

/// Replaces the `IfOp` `op` by one with another tensor, which it returns. The branches yield
/// `values` for it, and the other tensors keep their numbers. Needs a builder.
mlir::OpResult addBranchResult(mlir::Operation *op, mlir::Type type,
                               std::array<mlir::Value, 2> values);

} // namespace tenon
