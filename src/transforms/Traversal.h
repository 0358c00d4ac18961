#pragma once

#include "core/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// The ops on whole tensors, in program order: those in branches and loops too, but none in a
/// scalar body or a precomputation.
inline SmallVector<mlir::Operation *> tensorOpsOf(mlir::func::FuncOp function) {
  SmallVector<mlir::Operation *> ops;
  function.getBody().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
    ops.push_back(op);
    return has<traits::ControlFlow>(op) ? mlir::WalkResult::advance() : mlir::WalkResult::skip();
  });
  return ops;
}

} // namespace tenon
