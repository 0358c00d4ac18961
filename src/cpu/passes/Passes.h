/// The passes that turn core ops into kernels. Each is in the file of its name.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::cpu {

/// The right operand of a contraction is stored as `[panel, depth, panelWidth]`, for every target.
inline constexpr int64_t panelWidth = 16;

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

/// The entries of a table with one for each byte.
inline constexpr int64_t tableSize = 256;
/// Makes a lookup of each costly function from one byte to another, such as a quantised activation.
void tabulate(mlir::func::FuncOp function);

/// Puts kernels of which each row needs only the same row of those before, as in attention and
/// softmax, into a `tn.group`.
void groupRows(mlir::func::FuncOp function);

/// Marks the 3 x 3 convolutions that Winograd's algorithm should make faster.
void chooseWinograd(mlir::func::FuncOp function);

/// On a function whose products may take 16-bit operands: patterns for the nodes that may not.
inline constexpr llvm::StringLiteral keptInF32Attribute = "tn.kept_in_f32";
/// Marks the products that 16-bit operands should make faster, if the function allows those.
void chooseInt16(mlir::func::FuncOp function);

/// Adds copies so that whatever is returned, yielded, carried or updated in place has memory of its
/// own: see `Ownership.h`.
void insertCopies(mlir::func::FuncOp function);

} // namespace tenon::cpu
