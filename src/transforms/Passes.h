/// Passes that hold for any target. Each is in the file of its name.

#pragma once

#include "support/LLVM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

struct PassContext;

/// With `--last-logits`, cuts each output `logits`, or else the first of a lone function, to the
/// last position of its axis before last. Only that position goes through the product with the
/// vocabulary. Logits that are `[batch, vocabulary]` already stay as they are.
void keepLastLogits(ArrayRef<mlir::func::FuncOp> entries, const PassContext &context);

/// Marks the outputs and inputs that `--carry` pairs, in the entry points of one model. Each pair
/// is `OUT=IN`, where a `*` in `IN` stands for what that in `OUT` matched, or `auto`.
void markCarried(ArrayRef<mlir::func::FuncOp> entries, const PassContext &context);

/// Moves the requirements on the inputs' shapes to the entry, and then says every dim in the
/// function again with what they tell. Later passes rely on this order, so it comes first.
void applyRequirements(mlir::func::FuncOp function);

/// Removes views that change nothing, repeated ops and dead ones, and flattens long chains of
/// concatenations.
void simplifyOps(mlir::func::FuncOp function);

/// With `--kv-cache`, stores the carried keys and values of all entry points in f16, or as i8
/// codes. The scales of the state `NAME` are then the state `NAME.scale`.
void narrowCaches(ArrayRef<mlir::func::FuncOp> entries, const PassContext &context);

/// Gives each carried input that the model only concatenates to a buffer with room to spare. The
/// new part is written there, and the old and the new value are slices of it.
void appendInPlace(mlir::func::FuncOp function);

/// Removes ops whose results are unused.
void removeDeadOps(mlir::func::FuncOp function);

/// Applies the constant factors of attention's queries and keys to its scores, and makes a division
/// by a constant a multiplication where only an approximate function reads it.
void moveScales(mlir::func::FuncOp function);

/// Makes a padding with zeros that a convolution reads a part of that convolution.
void foldPads(mlir::func::FuncOp function);

/// Where data chooses the matrices of a product from a constant stack, such as the experts of a
/// layer, makes the product read a part of one weight. See `Selection`.
void selectWeights(mlir::func::FuncOp function);

/// Multiplies the codes of dequantised activations and weights as integers, and scales the sums.
void makeIntegerProducts(mlir::func::FuncOp function);

/// Moves the scale of each `tn.quantize` into those of the integers that its input is made of.
void foldScales(mlir::func::FuncOp function);

/// Writes as `tn.dequantize` what a model spells as arithmetic: weights that are integers times
/// scales, and operands of i32 products that are bytes less a zero point.
void raiseQuantization(mlir::func::FuncOp function);

/// Writes `tn.quantize` and `tn.dequantize` as pointwise ops, but for the weights of matrix
/// products, whose codes a back end packs.
void expandQuantization(mlir::func::FuncOp function);

/// Makes one matrix product of those that split one operand into heads, such as Q, K and V.
void mergeProjections(mlir::func::FuncOp function);

/// Makes the lookups in a table read the weight of a matrix product, where that is its transpose.
void tieTables(mlir::func::FuncOp function);

/// With `--quantize-weights`, rounds the weights of matrix products to codes and scales.
void quantizeWeights(mlir::func::FuncOp function, const PassContext &context);

/// Keeps the weights of matrix products and lookups in f16 or bf16, where that is exact.
void narrowWeights(mlir::func::FuncOp function);

/// Moves reshapes and transposes from before other ops to after them. So pointwise ops follow the
/// kernel that feeds them directly, and the transposes between convolutions cancel.
void sinkViews(mlir::func::FuncOp function);

/// Wraps what depends on constants alone in `tn.precompute`, unless storing it would take much
/// more room than its parts.
void precomputeConstants(mlir::func::FuncOp function);

} // namespace tenon
