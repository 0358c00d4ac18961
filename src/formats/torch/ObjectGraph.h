#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace tenon::torch {

/// Turns the object graph of a TorchScript module, if there is one, into global slots and plain
/// calls. An object becomes its path, such as `"encoder.0."`, which with an attribute's name is
/// that of a slot. Each method of the outermost object becomes a public function of its own name.
void flattenObjectGraph(mlir::ModuleOp module);

} // namespace tenon::torch
