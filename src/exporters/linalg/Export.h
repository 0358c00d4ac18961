/// From the core dialect to linalg on tensors, for other MLIR compilers.

#pragma once

#include "exporters/Options.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon::linalg {

/// A verified module in upstream dialects that computes what `function` does, which has been
/// through `apply-requirements`. Its resources refer to the weight table. `function` keeps its
/// meaning, and may gain dead ops.
mlir::OwningOpRef<mlir::ModuleOp> exportFunction(mlir::func::FuncOp function,
                                                 const ExportOptions &options, Reporter &reporter);

} // namespace tenon::linalg
