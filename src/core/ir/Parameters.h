/// A parameter is a weight whose value an export leaves open, so that it can be given in a file.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Its name in the model. On a `tn.weight`, whose elements `constantOf` then does not give, so that
/// nothing is derived from them. On an argument that is state, it names the first value.
inline constexpr llvm::StringLiteral parameterAttribute = "tn.parameter";

/// The value that the model has for it.
Array arrayOf(WeightOp weight);

} // namespace tenon
