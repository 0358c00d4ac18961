/// From a core function to the files of an export, in any dialect.

#pragma once

#include "exporters/Options.h"
#include "support/Reporter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace tenon::exporters {

/// Writes one function in a dialect, by `exportModule`.
using Exporter = mlir::OwningOpRef<mlir::ModuleOp> (*)(mlir::func::FuncOp core,
                                                       const ExportOptions &options,
                                                       Reporter &reporter);

/// Writes the module to `path`, with the functions of the ops that are kept whole, and any file of
/// weights. If that fails, both files stay as they were. `describe` may give the whole module
/// attributes.
void writeExport(mlir::func::FuncOp core, Exporter exporter, const ExportOptions &options,
                 StringRef path, Reporter &reporter, void (*describe)(mlir::ModuleOp) = nullptr);

} // namespace tenon::exporters
