/// From the core dialect to StableHLO, for XLA and IREE. Tenon does not link that dialect: its ops
/// are unregistered and its attributes opaque, so they are printed in MLIR's generic form.

#pragma once

#include "exporters/Options.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon::stablehlo {

/// A module that computes what `function` does, which has been through `apply-requirements`, and
/// is rewritten on the way.
mlir::OwningOpRef<mlir::ModuleOp> exportFunction(mlir::func::FuncOp function,
                                                 const ExportOptions &options, Reporter &reporter);

} // namespace tenon::stablehlo
