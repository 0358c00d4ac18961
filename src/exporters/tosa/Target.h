#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace tenon::tosa {

/// Gives `module` the version, level and extensions that its ops need, as `tosa-attach-target`
/// would write them, unless plain TOSA 1.0 at level 8K is enough.
void attachTarget(mlir::ModuleOp module);

} // namespace tenon::tosa
