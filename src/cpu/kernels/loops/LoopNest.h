#pragma once

#include "cpu/kernels/BodyEmitter.h"

namespace tenon::cpu {

/// Threads share out the leading axes. Each op is placed in the outermost loop that it can be in,
/// so the reductions of a row run once before the loop over that row.
class LoopNest {
public:
  LoopNest(mlir::Operation *kernel, Task &task);

  /// Makes the kernel the whole of its task.
  Launch emit();

  // For a caller that has its own loop over the rows, and gives the other indices their values:

  /// Emits what is the same for all of a row. `known` is a loop in that which has `itsValue`
  /// already.
  void startRow(FoldOp known = {}, Val itsValue = {});
  /// Then emits the loop over the row,
  void finishRow();
  /// or the elements at the value that the caller has given the last index.
  void emitElement() { emitFrom(extents.size(), {}); }

  BodyEmitter body;

private:
  bool isLastAxisCut() const { return lanes > 1 && shared == extents.size(); }
  void chooseInterleaving();
  void chooseLanes();
  void chooseSharing();

  void emitItems(ArrayRef<Dim> itemExtents);
  void emitItem(ArrayRef<Val> digits);
  /// Emits all that is inside `depth` loops. `piece` numbers the part of a last axis that is cut.
  void emitFrom(size_t depth, Val piece);
  bool isLong(size_t depth) const;
  void emitLoop(size_t depth, Val begin, Val end);
  void emitAxis(size_t depth, Val piece);
  void emitOpsAt(size_t depth);
  void emitStore();

  Task &task;
  Code &code;
  const Facts &facts;
  mlir::Block &block;
  mlir::Value result;
  Dims indices;
  DenseMap<mlir::Operation *, size_t> depths;
  Dims extents;
  SmallVector<bool> isIndependent;
  /// Where each step writes.
  Dim address;

  /// The length of a short last axis that is no loop, and so is not in `extents`, or 0.
  int64_t interleaved = 0;
  /// How many indices of the last axis are taken at once.
  unsigned lanes = 1;
  /// How many leading axes the threads share out.
  size_t shared = 0;
  /// How many elements make a task's worth of work.
  int64_t pieceLength = 1;
};

} // namespace tenon::cpu
