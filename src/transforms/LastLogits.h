#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Cuts the output `logits`, or else the first, to the last position of its axis before last, and
/// computes only that position in the product with the vocabulary and what follows it.
void keepLastLogits(mlir::func::FuncOp function);

} // namespace tenon
