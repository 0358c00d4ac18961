#pragma once

#include "exporters/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::exporters {

/// Throws an `Error` for a node that widens 32-bit integers because its result needs the room, if
/// `types` take that room away.
void checkDemotion(mlir::func::FuncOp function, const Types &types);

} // namespace tenon::exporters
