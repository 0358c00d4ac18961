/// A parameter is a weight whose value an export leaves open, so that it can be given in a file.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Its name in the model. On a `tn.weight`, whose elements `constantOf` then does not give, so that
/// nothing is derived from them. On an argument that is state, it names the first value.
inline constexpr llvm::StringLiteral parameterAttribute = "tn.parameter";

/// On a function that is being exported: its arguments from this position on stand for parameters.
inline constexpr llvm::StringLiteral firstParameterAttribute = "tn.first_parameter";

/// Whether `value` is such an argument.
inline bool isParameter(mlir::Value value) {
  auto argument = dyn_cast<mlir::BlockArgument>(value);
  mlir::Operation *owner = argument ? argument.getOwner()->getParentOp() : nullptr;
  auto first = owner ? owner->getAttrOfType<mlir::IntegerAttr>(firstParameterAttribute) : nullptr;
  return first && argument.getArgNumber() >= first.getInt();
}

/// The value that the model has for it.
Array arrayOf(WeightOp weight);

} // namespace tenon
