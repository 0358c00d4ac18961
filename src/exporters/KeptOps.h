/// The functions that an export calls for the ops that it leaves whole. A dialect's exporter only
/// writes each `tn.kept` as a call of its `definition`, on operands and results of the types that
/// `Types::tensor` gives, or as its own op for that.

#pragma once

#include "core/ir/Call.h"
#include "exporters/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon::exporters {

/// Gives each `tn.kept` of `core` a private function of its own name and static sizes. That has no
/// body if Tenon does not know the op. Equal ops share one. `reserved` names are not taken.
void specializeKeptOps(mlir::func::FuncOp core, ArrayRef<std::string> reserved);

/// The function of `op` in the core dialect.
mlir::func::FuncOp definitionOf(KeptOp op);

/// Declares in `exported` each function that `core` calls.
void declareKeptOps(mlir::ModuleOp exported, mlir::func::FuncOp core, const Types &types);

/// Gives each declaration its body, which `exportFunction` writes as the first function of a
/// module, and erases those that nothing refers to. `core` is the module of their definitions.
void defineKeptOps(
    mlir::ModuleOp exported, mlir::ModuleOp core,
    function_ref<mlir::OwningOpRef<mlir::ModuleOp>(mlir::func::FuncOp)> exportFunction);

} // namespace tenon::exporters
