/// Rewrites in the core dialect, after which each op is one or two of StableHLO.

#pragma once

#include "core/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::stablehlo {

/// Without `usesDynamicOps`, it also replaces what IREE 3.14 takes only with static shapes.
void prepare(mlir::func::FuncOp function, bool usesDynamicOps);

/// `op` in a form that IREE 3.14 takes, or nothing if it has one. That takes only a dynamic batch,
/// and then no groups.
Tensor withStaticWindows(ConvolutionOp op);

} // namespace tenon::stablehlo
