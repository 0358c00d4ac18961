#pragma once

#include "support/Array.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <vector>

namespace tenon {

/// Runs a function of the core dialect by the plain meaning of each op. Inputs that do not fit and
/// failed checks throw an `Error`. Broken IR, such as a load out of range, is an `InternalError`.
std::vector<Array> interpret(mlir::func::FuncOp function, ArrayRef<Array> inputs);

/// The result of one op that mentions no outer symbol, from its tensor operands. This is the
/// builder's `Evaluator`, and it computes `tn.precompute`.
Array evaluateOp(mlir::Operation *op, ArrayRef<Array> operands);

} // namespace tenon
