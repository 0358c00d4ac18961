#pragma once

#include "support/LLVM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Replaces each op without effects by an equal one before it.
void mergeRepeats(mlir::func::FuncOp function);

} // namespace tenon
