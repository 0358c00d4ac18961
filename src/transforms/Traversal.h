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
    return isa<IfOp, WhileOp>(op) ? mlir::WalkResult::advance() : mlir::WalkResult::skip();
  });
  return ops;
}

/// The op that holds the elements of `value`, if they are stored with the program, or else null.
inline mlir::Operation *storedConstantOf(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<ReshapeOp, RefineOp>(op))
    return storedConstantOf(op->getOperand(0));
  return isa_and_nonnull<ConstantOp, WeightOp, PrecomputeOp>(op) ? op : nullptr;
}

} // namespace tenon
