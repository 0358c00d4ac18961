#pragma once

#include "cpu/Target.h"
#include "cpu/program/WeightLayout.h"
#include "dim/Dim.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/IR/Module.h"

namespace tenon::cpu {

/// Emits `function`, whose ops are kernels by now, as the entry point `position` and the tasks that
/// it runs, and adds its constants to `weights`. Returns the bytes of arena that the top level
/// needs.
Dim emitProgram(mlir::func::FuncOp function, size_t position, const Target &target,
                llvm::Module &module, WeightLayout &weights);

} // namespace tenon::cpu
