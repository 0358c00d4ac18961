#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// The state of one run: the arrays of the values that are still needed, and the symbols' values.
class Frame {
public:
  using Arrays = SmallVector<Array, 3>;

  /// Gives each symbol that stands alone in the type of an argument its size, and checks the rest.
  void bindInputs(mlir::Block &entry, ArrayRef<Array> inputs, ArrayRef<std::string> names);

  /// Runs the block of `region` on its tensor arguments. Returns its terminator's tensors.
  Arrays run(mlir::Region &region, ArrayRef<Array> arguments = {});

  /// The tensors that `op` gives for its tensor `operands`. It also defines the op's symbols.
  Arrays evaluate(mlir::Operation *op, ArrayRef<Array> operands);

  /// Throws an `InternalError` unless `array` has the shape that the type of `value` evaluates to.
  void checkShape(mlir::Value value, const Array &array) const;

private:
  int64_t numberOf(Dim dim) const;
  Sizes numbersOf(ArrayRef<Dim> dims) const;
  /// The shape that the type of `value` evaluates to.
  Sizes sizesOf(mlir::Value value) const;

  // Frame.cpp
  Arrays operandsOf(mlir::Operation *op) const;
  void define(mlir::ValueRange tensors, ArrayRef<Array> arrays);
  void step(mlir::Operation *op);
  void planReleases(mlir::Block &block);

  // TensorOps.cpp
  Array evaluateTensorOp(mlir::Operation *op, ArrayRef<Array> operands);
  Array fromDims(FromDimsOp op) const;

  // Regions.cpp
  void require(RequireOp op) const;
  Arrays loop(WhileOp op, ArrayRef<Array> initial);
  Array generate(GenerateOp op);
  Array update(UpdateOp op, const Array &target);
  Arrays fold(FoldOp op, ArrayRef<Array> initial);
  Array dot(DotOp op);
  /// Gives the symbols among `values` the sizes that `arrays`, for its tensors, have there.
  void bindAxes(mlir::ValueRange values, ArrayRef<Array> arrays);
  void bindIndex(mlir::Region &region, ArrayRef<int64_t> index);

  DenseMap<mlir::Value, Array> values;
  DenseMap<Dim, int64_t> symbols;
  DenseSet<mlir::Block *> planned;
  /// The values that each op is the last to need.
  DenseMap<mlir::Operation *, SmallVector<mlir::Value, 2>> releases;
};

} // namespace tenon
