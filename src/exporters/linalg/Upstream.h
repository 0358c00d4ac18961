/// The dialects of an export, and its files.

#pragma once

#include "support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"

namespace tenon::linalg {

void loadUpstreamDialects(mlir::MLIRContext &context);

/// The kind of a loop of `linalg.generic`.
mlir::Attribute iteratorType(mlir::MLIRContext *context, bool isReduction);

/// A `path` of `-` is the standard output.
void writeModule(mlir::ModuleOp module, bool isBytecode, StringRef path);

/// Writes the export at `path` again, as text.
void printModule(StringRef path, StringRef outputPath);

} // namespace tenon::linalg
