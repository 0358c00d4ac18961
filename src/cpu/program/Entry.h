#pragma once

#include "cpu/program/WeightLayout.h"
#include "cpu/target/Target.h"
#include "dim/Dim.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/IR/Module.h"

namespace tenon::cpu {

/// Emits `function`, whose ops are kernels by now, as the entry point `position` and the tasks that
/// it runs, and adds its constants to `weights`. Returns the bytes of arena that the top level
/// needs. `sharesMemory` is as for `planMemory`.
Dim emitProgram(mlir::func::FuncOp function, size_t position, const Target &target,
                llvm::Module &module, WeightLayout &weights, bool sharesMemory);

} // namespace tenon::cpu
