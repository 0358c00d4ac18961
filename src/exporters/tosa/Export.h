/// From the core dialect to TOSA, for the compilers of NPUs and for other MLIR compilers.

#pragma once

#include "exporters/Options.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon::tosa {

/// A module of TOSA's ops that computes what `function` does wherever its requirements hold.
/// `function` has been through `apply-requirements`, and is of no further use.
mlir::OwningOpRef<mlir::ModuleOp> exportFunction(mlir::func::FuncOp function,
                                                 const ExportOptions &options, Reporter &reporter);

} // namespace tenon::tosa
