/// Which values the compiler may evaluate, because they depend on constants alone.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

bool hasConstantDims(mlir::Operation *op);

/// What follows such a requirement may be invalid, and so has no value.
bool alwaysFails(RequireOp op);

/// Whether `op` fails for some operands. In a branch or a loop, that is an error only if it runs.
bool canFail(mlir::Operation *op);

/// Whether `value` is not empty, and a few views and pointwise ops make it of constants. No value
/// on the way may have over twice `limit` elements.
bool isConstantTensor(mlir::Value value, int64_t limit = INT64_MAX);
/// The same for a matrix, with its own size as the limit.
bool isConstantMatrix(mlir::Value value);

} // namespace tenon
