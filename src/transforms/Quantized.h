/// Finds the `tn.dequantize` behind a value, for the passes that compute with its codes.

#pragma once

#include "core/ir/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// The operands of a `tn.dequantize` of 8 bits, without blocks. One that gives i32 has no scale.
struct QuantizedBytes {
  Tensor codes;
  Tensor scale;
  Tensor zero;

  /// Whether the zero point is surely in the range of the codes. It can then stand in for padding.
  bool isZeroByte() const { return zero.dtype() == codes.dtype(); }
};

/// If `value` is a view of such an op, builds the same view of its operands.
std::optional<QuantizedBytes> quantizedOf(mlir::Value value);

/// `makeIntegerProducts`, for a target that reads `activations` as u8 or as i8.
void multiplyCodes(mlir::func::FuncOp function, DType activations);

/// Whether `value` is a constant in the range of the bytes `dtype`, or was converted from those.
bool fitsBytes(mlir::Value value, DType dtype);

/// Builds the same view of `x`, which has the shape of the view's operand.
Tensor buildView(mlir::Operation *view, Tensor x);

/// The constant matrix that the float product `op` multiplies by or selects from, or else null.
mlir::Value constantMatrixOf(mlir::Operation *op);
/// Whether codes and scales can take the place of the floats that `op` rearranges or converts.
bool preservesQuantization(mlir::Operation *op);
/// The ops that compute the elements of the constant matrix `weight`, behind all such ops.
SmallVector<mlir::Operation *> originsOf(mlir::Value weight);

} // namespace tenon
