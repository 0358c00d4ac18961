#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Bounds on 0 and the elements of the i8 tensor `value`. They are tight if it only moves
/// constants.
Interval boundsOfBytes(mlir::Value value);

/// Whether the f32 tensor `value` is stored with the program, and has no NaN or infinity.
bool isFiniteConstant(mlir::Value value);

} // namespace tenon
