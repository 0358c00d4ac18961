#pragma once

#include "cpu/program/WeightLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Adds to the ports of `entry` how the state of `function`, whose ops are kernels, starts and is
/// updated. First values go into `weights`.
void describeState(mlir::func::FuncOp function, cpu::WeightLayout &weights, EntryPoint &entry);

/// Fails unless the `entries` agree on all state that has one name.
void checkSharedState(ArrayRef<EntryPoint> entries);

} // namespace tenon
