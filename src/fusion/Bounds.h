#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Bounds on 0 and the elements of the i8 tensor `value`. They are tight if it only moves
/// constants.
Interval boundsOfBytes(mlir::Value value);

} // namespace tenon
