#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::exporters {

/// Makes constants of the small tensors that depend on no input, where they are the indices of a
/// gather or are converted from f64. So a resize of static shape needs neither f64 nor division.
void foldTables(mlir::func::FuncOp function);

} // namespace tenon::exporters
