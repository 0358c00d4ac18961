#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::tosa {

/// Throws an `Error` if the model itself computes in f64. What only one node's rule does in f64,
/// for a margin of accuracy, may be done in f32.
void refuseDoubles(mlir::func::FuncOp function);

} // namespace tenon::tosa
