#pragma once

#include "exporters/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::exporters {

/// Throws an `Error` for a node that widens 32-bit integers because its result needs the room, if
/// `types` take that room away. Likewise for one that works on the bits of a demoted number, unless
/// it needs only their sign and order: an export then takes those of the f32, and extends the sign.
void checkDemotion(mlir::func::FuncOp function, const Types &types);

} // namespace tenon::exporters
