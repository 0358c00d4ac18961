/// The files of an export, which is an MLIR module.

#pragma once

#include "support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"

namespace tenon {

/// Lets `context` hold functions of a dialect that Tenon does not link, such as StableHLO or TOSA.
void allowUnregisteredOps(mlir::MLIRContext &context);

/// A `path` of `-` is the standard output.
void writeModule(mlir::ModuleOp module, bool isBytecode, StringRef path);

/// Writes the module at `path` again, as text. `context` has its dialects.
void printModule(StringRef path, mlir::MLIRContext &context, StringRef outputPath);

} // namespace tenon
