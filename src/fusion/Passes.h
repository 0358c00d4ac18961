/// The passes that turn core ops into kernels, for any target. Each is in the file of its name.

#pragma once

#include "transforms/PassContext.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon {

/// Does a large reduction in two steps if it has few results or runs down columns, so that threads
/// can share the first.
void splitReductions(mlir::func::FuncOp function, const PassContext &context);

/// Composes ops into kernels. Afterwards each op that computes is a `Kernel`, and the only views
/// left are those that alias their operand.
void fuse(mlir::func::FuncOp function, const PassContext &context);
/// As `fuse`, but each op that computes is a kernel of its own.
void fuseViews(mlir::func::FuncOp function, const PassContext &context);

/// Splits and merges the axes of each `tn.generate`, so that its addresses need no division and
/// its innermost loop is long.
void shapeLoops(mlir::func::FuncOp function);

/// Puts kernels of which each row needs only the same row of those before, as in attention and
/// softmax, into a `tn.group`.
void groupRows(mlir::func::FuncOp function, const PassContext &context);

/// Stores the constant biases and masks of flash attention in panels of queries, as it reads them.
void transposeBiases(mlir::func::FuncOp function);

/// Adds copies so that whatever is returned, yielded, carried or updated in place has memory of its
/// own: see `Ownership.h`.
void insertCopies(mlir::func::FuncOp function);

} // namespace tenon
