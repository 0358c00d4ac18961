#pragma once

#include "core/builder/Builder.h"

namespace tenon::exporters {

/// A set of the axes of `Lanes`. Bit 0 is the last.
using AxisSet = uint64_t;

/// Runs a scalar body at all of its indices at once, as ops on whole tensors.
///
/// A scalar becomes a tensor that broadcasts to the extents, with size 1 on each axis that it does
/// not depend on. A fold adds its axis in front. Both sides of a branch are computed, so nothing
/// may fail: indices are clamped, divisors are kept from 0, and requirements are dropped.
///
/// A copy is an inner scope.
class Lanes {
public:
  /// Each of `symbols` takes all the values below its extent.
  Lanes(ArrayRef<Dim> symbols, ArrayRef<Dim> extents);

  /// Gives an argument of the body its value, or spares the op that defines `value`.
  void supply(mlir::Value value, Tensor tensor) { values[value] = tensor; }
  void define(Dim symbol, Tensor tensor) { varying[symbol] = tensor; }
  void fix(Dim symbol, Dim value) { fixed[symbol] = value; }

  /// What the block of `region` yields, or the value that it writes.
  Tensors run(mlir::Region &region);
  Tensor operator[](mlir::Value value) const { return values.lookup_or(value, tensorOf(value)); }

  const Dims &extents() const { return sizes; }
  /// `dim` with the values of the fixed symbols.
  Dim settled(Dim dim) const { return simplify(substitute(dim, fixed)); }
  // These take settled dims.
  bool isUniform(Dim dim) const;
  Tensor evaluate(Dim dim) const;
  /// `index`, kept inside an axis of `size`.
  Tensor position(Dim index, Dim size) const;

  /// An index that is `start + step * i`, for the index `i` along the axis `lane`.
  struct Run {
    size_t lane;
    Dim start;
    int64_t step;
  };
  std::optional<Run> runOf(Dim index) const;

  AxisSet bitOf(size_t lane) const { return AxisSet{1} << (sizes.size() - 1 - lane); }
  static AxisSet axesOf(Tensor tensor);
  /// The members of `set`, in order.
  Axes lanesIn(AxisSet set) const;
  /// `tensor` with just the axes `lanes`, in that order and at their full extents.
  Tensor along(Tensor tensor, ArrayRef<int64_t> lanes) const;

private:
  Tensors build(mlir::Operation *op);
  Tensor apply(MapOp op, Tensors operands) const;
  Tensors branch(IfOp op) const;
  Tensor sum(Dim dim) const;
  Tensor quotient(Dim a, Dim b) const;

  // Loads.cpp
  Tensor load(Tensor x, ArrayRef<Dim> index) const;
  /// Null unless `index` is proved to walk evenly inside the axis.
  Tensor sliceFor(Tensor x, int64_t axis, Dim index) const;

  // Folds.cpp
  Tensors fold(FoldOp op, Tensors initial) const;
  Tensors step(FoldOp op, ArrayRef<Tensor> carried);
  Tensor reduceAll(FoldOp op, Function function, Dim most, Tensor count) const;
  Tensors loop(FoldOp op, ArrayRef<Tensor> initial, Dim most, Tensor count) const;

  /// The index along each axis.
  Dims symbols;
  Dims sizes;
  DenseMap<mlir::Value, Tensor> values;
  /// The symbols that are neither an axis nor the same in all lanes.
  DenseMap<Dim, Tensor> varying;
  Substitution fixed;
  /// Whether some lanes compute what the body would skip.
  bool isGuarded = false;
  /// Whether some lanes run past the end of a fold, where nothing that is proved need hold.
  bool isRagged = false;
  /// How often the folds around this scope are unrolled.
  int64_t copies = 1;
};

/// `indices`, each moved into an axis of `size`. They are 0 if that is empty.
Tensor clampedTo(Tensor indices, Dim size);
/// A gather that takes any indices, even if the axis is empty. Those out of range give any value.
Tensor gatherClamped(Tensor x, Tensor indices, int64_t axis);

/// `function(a, b)` for add, mul, min or max, or just `b` if `a` is its identity.
Tensor combine(Function function, Tensor a, Tensor b);

} // namespace tenon::exporters
