/// The text of those of IREE's ops that iree-turbine writes.

#pragma once

#include "support/LLVM.h"

#include "mlir/IR/OpImplementation.h"

namespace tenon::iree {

bool hasSyntax(StringRef op);

/// The operands get the order that they have in the generic form.
mlir::ParseResult parseOperation(mlir::OpAsmParser &parser, mlir::OperationState &state);

/// Of a global, or of a load of one.
void printOperation(mlir::Operation *op, mlir::OpAsmPrinter &printer);

} // namespace tenon::iree
