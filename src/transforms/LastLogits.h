#pragma once

#include "support/LLVM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Cuts each output `logits`, or else the first of a lone function, to the last position of its
/// axis before last. Only that position goes through the product with the vocabulary. Logits
/// that are `[batch, vocabulary]` already stay as they are.
void keepLastLogits(ArrayRef<mlir::func::FuncOp> functions);

} // namespace tenon
