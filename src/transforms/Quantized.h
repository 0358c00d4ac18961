/// Finds the bytes behind a value, for the passes that compute with them.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// The operands of a `tn.dequantize`.
struct Quantized {
  Tensor codes;
  Tensor scale;
  Tensor zero;
};

/// If `value` is a view of a `tn.dequantize`, builds the same view of its operands.
std::optional<Quantized> quantizedOf(mlir::Value value);

/// Builds the same view of `x`, which has the shape of the view's operand.
Tensor buildView(mlir::Operation *view, Tensor x);

} // namespace tenon
