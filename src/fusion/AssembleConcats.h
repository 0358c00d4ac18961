#pragma once

#include "core/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Puts each `tn.concat` that fusion has left into a `tn.assemble`, with the kernels of its parts.
/// A part that others read too is copied.
void assembleConcats(mlir::func::FuncOp function);

/// The elements of `tensor`, which is `whole` or a part of it, for each index before the joined
/// axis.
inline Dim rowWidthIn(ConcatOp whole, mlir::Value tensor) {
  return product(shapeOf(tensor).drop_front(whole.getAxis()));
}

} // namespace tenon
