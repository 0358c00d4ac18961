#pragma once

#include "core/builder/Builder.h"

namespace tenon {

/// A value as reshapes and transposes of another.
struct Rearrangement {
  explicit Rearrangement(mlir::Value value);

  Tensor apply(Tensor x) const;
  Tensor undo(Tensor x) const;

  mlir::Value base;
  /// The last to be applied comes first.
  SmallVector<mlir::Operation *> views;
};

/// Where the axes of a rearranged value lie in the memory of its base.
class Layout {
public:
  /// A part of an axis of the value. Its place is an interval: that of the base's axis `i` is from
  /// `i` to `i + 1`, and splitting a factor halves it.
  struct Factor {
    Dim size;
    double begin, end;
    /// The value's axis that it is a part of.
    int64_t axis = 0;
  };

  /// Gives nothing if a reshape cuts across the factors.
  static std::optional<Layout> of(const Rearrangement &rearrangement);

  /// Whether neighbours in memory are no neighbours in the value, as in an image that a
  /// convolution wrote channels-last.
  bool isTransposed() const;
  /// The value's axes, by the place of their innermost factor.
  Axes axisOrder() const;
  /// The positions in `factors`, by their place.
  Axes factorOrder() const;

  /// In the order of the value's axes. None has the size 1.
  SmallVector<Factor> factors;

private:
  void transpose(ArrayRef<int64_t> permutation);
  bool reshape(ArrayRef<Dim> shape);
  /// Gives the axes of `shape` the `pending` factors, from the last of those on.
  bool deal(SmallVector<Factor> pending, ArrayRef<Dim> shape);

  int64_t rank = 0;
};

} // namespace tenon
