/// Questions and small edits that the tools in this folder share.

#pragma once

#include "formats/Source.h"
#include "formats/Values.h"

#include "mlir/IR/Builders.h"

namespace tenon::debug {

/// The ops of the model's own block, without its return.
SmallVector<mlir::Operation *> nodesOf(const Source &source);

/// The operands of `node`, and then what its regions take from outside.
SmallVector<mlir::Value> readsOf(mlir::Operation *node);

/// Whether `node` may write to a tensor, or has no other purpose than a check.
bool hasEffect(mlir::Operation *node);

/// Whether `op` calls a function, or reads or sets a global slot.
inline bool refersToSymbol(mlir::Operation *op) {
  return op->hasAttr("callee") || op->hasAttr("slot");
}

/// Puts a constant in the place of `tensor`, under its name.
void replaceWithConstant(Source &source, mlir::Value tensor, const Array &array, StringRef name);

torch::WeightAttr addWeight(Source &source, const Array &array);

} // namespace tenon::debug
