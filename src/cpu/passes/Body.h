/// Questions about the scalar body of a kernel, for the passes that form it and the code that
/// emits it.

#pragma once

#include "core/ir/Ops.h"

namespace tenon::cpu {

/// The `tn.generate` or `tn.update` around `op`, or null.
mlir::Operation *kernelOf(mlir::Operation *op);

/// The `tn.dot` of a contraction, or null for any other op.
DotOp dotOf(mlir::Operation *kernel);

/// The left factor of a `tn.dot`: what `load` reads where `guard` is 1, and elsewhere `fill`.
struct GuardedLoad {
  /// Null if the guard is 0.
  LoadOp load;
  Dim guard;
  /// 0, or the zero point of bytes.
  uint8_t fill = 0;
};
GuardedLoad leftFactorOf(DotOp dot);
/// The load of the right factor, or of its codes.
LoadOp rightFactorOf(DotOp dot);
/// Whether `load` is that, or gives the zero point or the scale of the codes.
bool isInRightFactor(DotOp dot, LoadOp load);

/// How the right factor is stored: as `values`, or as `(values - zeros) * scales`.
struct RightStorage {
  LoadOp values;
  LoadOp zeros;
  LoadOp scales;
  /// The values that share a scale.
  int64_t groupSize = 0;
  /// Whether a word holds the codes of eight steps of depth.
  bool isInNibbles = false;
};
RightStorage storageOfRight(DotOp dot);

/// Whether `load`, if there is one, takes neighbouring elements where the kernel of `dot` expects.
bool readsRuns(DotOp dot, LoadOp load);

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

bool hasLoop(mlir::Operation *op);

/// Roughly the instructions that `op` runs, with its inner loops at a typical length.
double costOf(mlir::Operation *op);

/// The values from outside `op` that it or its regions use.
SmallVector<mlir::Value> inputsOf(mlir::Operation *op);

/// How much `address` grows with each step of `index`, if that is the same for all steps.
std::optional<Dim> strideIn(Dim address, Dim index);

/// For each op at the top of a kernel's body, how many of the kernel's loops must be around it.
DenseMap<mlir::Operation *, size_t> loopDepthsIn(mlir::Operation *kernel);

} // namespace tenon::cpu
