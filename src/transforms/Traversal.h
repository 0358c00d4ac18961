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

/// Whether the elements of `op` come from dims, and take no memory to read.
inline bool isMadeOfDims(mlir::Operation *op) { return isa_and_nonnull<IotaOp, FromDimsOp>(op); }

/// Whether `op` moves data, and neither repeats an element nor adds any.
inline bool cutsOrJoins(mlir::Operation *op) {
  return has<traits::Rearranges>(op) || isa_and_nonnull<SliceOp, ConcatOp>(op);
}

} // namespace tenon
