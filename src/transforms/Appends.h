#pragma once

#include "core/ir/Ops.h"

#include <functional>

namespace tenon {

/// How a value is another with more positions along one axis, whatever views lie between them.
struct Append {
  /// A concatenation whose first part is the old value, or an earlier one of these.
  struct Joint {
    ConcatOp op;
    /// Gives the layout of `op` to a tensor like the whole value, of any length.
    std::function<Tensor(Tensor)> view;
  };

  int64_t axis;
  /// In program order.
  SmallVector<Joint> joints;
};

/// Needs a builder at the end of their function, where it leaves dead ops.
std::optional<Append> findAppend(mlir::Value old, mlir::Value grown);

/// An element of a tensor that is no view.
struct Place {
  mlir::Value tensor;
  Dims index;
};
/// Follows `index`, in a scalar body, through the views that `x` is made of.
Place placeOf(Tensor x, Index index);

} // namespace tenon
