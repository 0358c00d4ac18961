#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Checks what emitters rely on, but an op cannot check alone because it takes facts about dims or
/// the values of constants: the indices and range of each `tn.dot`, and the rows of each
/// `tn.group`. The ops of `function` and its symbols must be valid.
mlir::LogicalResult verifyKernels(mlir::func::FuncOp function);

} // namespace tenon
