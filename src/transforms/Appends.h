#pragma once

#include "core/ir/Ops.h"

#include <functional>

namespace tenon {

/// How a value is another with more positions along one axis, whatever views lie between them. In a
/// sliding window, it has also lost positions at the start.
struct Append {
  /// A concatenation whose first part is the end of the old value, or of an earlier one of these.
  struct Joint {
    ConcatOp op;
    /// Gives the layout of `op` to a tensor like the whole value, of any length.
    std::function<Tensor(Tensor)> view;
    /// Where its other parts start, counted from the start of the old value.
    Dim start;
  };

  int64_t axis;
  /// In program order.
  SmallVector<Joint> joints;
  /// That of the old value and all the new positions.
  Dim length;
  /// Writes anywhere in the result of the one joint, if there is such a last step.
  UpdateOp overwrite;
};

/// Needs a builder at the end of their function, where it leaves dead ops.
std::optional<Append> findAppend(mlir::Value old, mlir::Value grown);

/// A result of an `IfOp`, of which a branch appends to the old value. The other may do the same, or
/// give as many positions without the old ones.
struct BranchedAppend {
  mlir::OpResult result;
  std::array<std::optional<Append>, 2> appends;

  const Append &any() const { return *(appends[0] ? appends[0] : appends[1]); }
};
/// Needs a builder, which it moves.
std::optional<BranchedAppend> findBranchedAppend(mlir::Value old, mlir::Value grown);

/// An element of a tensor that is no view.
struct Place {
  mlir::Value tensor;
  Dims index;
};
/// Follows `index`, in a scalar body, through the views that `x` is made of.
Place placeOf(Tensor x, Index index);

} // namespace tenon
