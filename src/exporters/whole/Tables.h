#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::exporters {

/// Makes constants of the small tensors that depend on no input, where they are the indices of a
/// gather, are converted from f64, or are sines and cosines in f64. So a resize of static shape
/// needs neither f64 nor division, and a DFT that is demoted has twiddles that were rounded only
/// once.
void foldTables(mlir::func::FuncOp function);

} // namespace tenon::exporters
