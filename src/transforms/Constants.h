/// Which values the compiler may evaluate, because they depend on constants alone.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

bool hasConstantDims(mlir::Operation *op);

/// What follows such a requirement may be invalid, and so has no value.
bool alwaysFails(RequireOp op);

/// Whether `op` fails for some operands. In a branch or a loop, that is an error only if it runs.
bool canFail(mlir::Operation *op);

/// Whether `value` is a matrix, not empty, that a few views and pointwise ops make of constants.
bool isConstantMatrix(mlir::Value value);

} // namespace tenon
