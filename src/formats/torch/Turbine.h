#pragma once

#include "formats/torch/Weights.h"

#include "mlir/IR/BuiltinOps.h"

namespace tenon::torch {

/// Makes the dialects known that iree-turbine writes around the torch dialect.
void acceptTurbineDialects(mlir::MLIRContext &context);

/// Rewrites their ops in the torch dialect. A global becomes a literal or, if it is ever stored to,
/// a slot. A builtin tensor becomes a `vtensor`, and a builtin number one of rank 0. `titleOf`
/// names an op in an error.
void convertTurbineOps(mlir::ModuleOp module, WeightLoader &loader,
                       function_ref<std::string(mlir::Operation *)> titleOf);

} // namespace tenon::torch
