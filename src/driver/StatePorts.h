#pragma once

#include "cpu/program/WeightLayout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Records in the ports of `entry` how each state tensor starts and is updated. `function` must
/// have been lowered to kernels. Initial values are added to `weights`.
void describeState(mlir::func::FuncOp function, cpu::WeightLayout &weights, EntryPoint &entry);

/// Fails unless the `entries` agree on all state that has one name.
void checkSharedState(ArrayRef<EntryPoint> entries);

} // namespace tenon
