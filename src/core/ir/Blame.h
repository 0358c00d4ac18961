/// The user's node that the compiler is working on, for the report of a crash.

#pragma once

#include "support/LLVM.h"

#include "mlir/IR/Location.h"

namespace tenon {

void blame(mlir::Location node);
void blameNothing();

/// Empty if there is none. A signal handler may call this.
StringRef blamedNode();

} // namespace tenon
