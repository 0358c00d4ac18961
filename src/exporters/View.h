#pragma once

#include "core/Tensor.h"

#include "mlir/IR/Value.h"

namespace tenon::exporters {

/// Stands for an axis of size 1 that a view has dropped.
inline constexpr int64_t noAxis = -1;

/// A tensor or a scalar, as it is seen under other axes. It repeats along those that it lacks.
struct View {
  mlir::Value source;
  /// For each axis of `source`, the axis that it has become, or `noAxis`.
  Axes axes;

  /// This view, after each axis has become the one in `next`.
  View under(ArrayRef<int64_t> next) const {
    View result = *this;
    for (int64_t &axis : result.axes)
      axis = axis == noAxis ? noAxis : next[axis];
    return result;
  }
};

inline Axes firstAxes(size_t count) { return llvm::to_vector<4>(llvm::seq<int64_t>(count)); }

/// The shape of the source of a view of `shape`.
inline Dims sourceShape(ArrayRef<int64_t> axes, ArrayRef<Dim> shape) {
  return llvm::map_to_vector<4>(axes,
                                [&](int64_t axis) { return axis == noAxis ? 1 : shape[axis]; });
}

/// Where both shapes can be cut into runs of equal size. The last cut is at their ends.
SmallVector<std::pair<size_t, size_t>> commonCuts(ArrayRef<Dim> from, ArrayRef<Dim> to,
                                                  const Facts &facts);

} // namespace tenon::exporters
