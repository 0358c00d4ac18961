#pragma once

#include "artifact/Artifact.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Adds to the ports of `function`, whose ops are kernels, how its state starts and is updated.
void describeState(mlir::func::FuncOp function, std::vector<Port> &inputs,
                   std::vector<Port> &outputs);

} // namespace tenon
