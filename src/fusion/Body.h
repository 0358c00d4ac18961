/// Questions about the scalar body of a kernel, for the passes that form it and the code that
/// emits it.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// The `tn.generate` or `tn.update` around `op`, or null.
mlir::Operation *kernelOf(mlir::Operation *op);

/// Whether `dot` multiplies two activations, as attention does.
inline bool isStridedGemm(DotOp dot) {
  return dot.getAlgorithm() == Algorithm::Gemm && dot.getLayout() == OperandLayout::Strided;
}

/// The dilations of the last two spatial axes, if `dot` is a convolution that Winograd's kernel can
/// compute. It has constant float weights and whole vectors of channels. Along those axes, its
/// window is 3 x 3 and its strides are 1.
std::optional<Sizes> winogradDilationsOf(DotOp dot);

/// Some of the indices of a kernel.
struct AxisGroup {
  Dims indices;
  Dims extents;
};

/// A kernel's result as a matrix for each batch. The columns are its last axis, the batch is the
/// axes that the right factor of its `tn.dot` depends on, and the rows are all others.
struct Matrices {
  AxisGroup batch;
  AxisGroup rows;
  Dim column;
  Dim columns;

  /// Axes count in the order of the result, or else of the left factor. They differ where the
  /// kernel writes its rows transposed.
  explicit Matrices(GenerateOp kernel, bool followsLeft = false);
  /// The number of a row among those of all batches, and their count.
  Dim line() const;
  Dim lines() const { return product(batch.extents) * product(rows.extents); }
};

/// Moves `ops` into the region of a new op called `name`, which takes the place of the last.
void enclose(StringRef name, ArrayRef<mlir::Operation *> ops);

/// The values from outside `op` that it or its regions use.
SmallVector<mlir::Value> inputsOf(mlir::Operation *op);

/// The ops at the top of the body of `kernel` that it takes to compute `values`, in their order. A
/// value that `isGiven` takes none.
SmallVector<mlir::Operation *> sliceOf(mlir::Operation *kernel, ArrayRef<mlir::Value> values,
                                       function_ref<bool(mlir::Value)> isGiven = nullptr);

/// For each op at the top of a kernel's body, how many of the kernel's loops must be around it.
DenseMap<mlir::Operation *, size_t> loopDepthsIn(mlir::Operation *kernel);

} // namespace tenon
