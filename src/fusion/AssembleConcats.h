#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Puts each `tn.concat` that fusion has left into a `tn.assemble`, with the kernels of its parts.
/// A part that others read too is copied.
void assembleConcats(mlir::func::FuncOp function);

} // namespace tenon
