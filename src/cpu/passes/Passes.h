/// The passes that turn core ops into kernels. Each is in the file of its name.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::cpu {

/// The right operand of a contraction is stored as `[panel, depth, panelWidth]`, for every target.
inline constexpr int64_t panelWidth = 16;

/// Marks a `tn.dot` of bytes in which any two products sum to at most 16 bits.
inline constexpr llvm::StringLiteral sevenBitsAttribute = "tn.seven_bits";

/// Writes matrix products and convolutions as `tn.generate` around a `tn.dot`. Weights are packed
/// into panels by ordinary ops, which a later pass precomputes.
void lowerContractions(mlir::func::FuncOp function);

/// The same for integer products of bytes less their zero points. It comes before their weights
/// are precomputed, which would widen them.
void lowerByteProducts(mlir::func::FuncOp function);

/// Does a large reduction to a few values in two steps, so that threads can share the first.
void splitReductions(mlir::func::FuncOp function);

/// Composes ops into kernels. Afterwards each `tn.generate`, `tn.update` and `tn.argsort` is one
/// kernel, and reshapes, which share their operand's memory, are the only views left.
void fuse(mlir::func::FuncOp function);
/// As `fuse`, but each op that computes is a kernel of its own.
void fuseViews(mlir::func::FuncOp function);

/// Splits and merges the axes of each `tn.generate`, so that its addresses need no division and
/// its innermost loop is long.
void shapeLoops(mlir::func::FuncOp function);

/// Puts kernels of which each row needs only the same row of those before, as in attention and
/// softmax, into a `tn.group`.
void groupRows(mlir::func::FuncOp function);

/// Marks the 3 x 3 convolutions that Winograd's algorithm should make faster.
void chooseWinograd(mlir::func::FuncOp function);

/// Adds copies so that whatever is returned, yielded, carried or updated in place has memory of its
/// own: see `Ownership.h`.
void insertCopies(mlir::func::FuncOp function);

} // namespace tenon::cpu
