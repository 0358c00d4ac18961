#pragma once

#include "frontend/Import.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// `importSource` for a function of ATen ops. Each global slot that it changes becomes a further
/// argument, with `tn.initial`. Each argument that it writes gets a further result, with
/// `tn.writes`.
mlir::OwningOpRef<mlir::ModuleOp> importAtenFunction(const Source &source,
                                                     mlir::func::FuncOp function,
                                                     const ImportOptions &options,
                                                     Reporter &reporter, Inferences *inferences);

} // namespace tenon
