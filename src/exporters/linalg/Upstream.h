/// The dialects of the linalg export.

#pragma once

#include "support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"

namespace tenon::linalg {

void loadUpstreamDialects(mlir::MLIRContext &context);

/// The kind of a loop of `linalg.generic`.
mlir::Attribute iteratorType(mlir::MLIRContext *context, bool isReduction);

} // namespace tenon::linalg
