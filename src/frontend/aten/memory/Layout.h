/// PyTorch's strides. No code is generated from them: they decide which tensors share memory.

#pragma once

#include "core/Tensor.h"

namespace tenon::aten {

struct Layout {
  Dims strides;
  Dim offset;
  /// For each axis, a number that is larger the further inside the axis lies in memory. Absent if
  /// the axes have no clear order.
  std::optional<Sizes> depths;

  /// Without gaps. `order` lists the axes from the outermost. An empty axis counts as one of 1.
  static Layout dense(ArrayRef<Dim> shape, ArrayRef<int64_t> order);

  /// The axes from the outermost, with those of size 1 where they disturb least.
  std::optional<Axes> order(ArrayRef<Dim> shape) const;
  /// 1 if it is `dense(shape, order)` but for its offset and its axes of size 1, and else 0.
  Dim isDense(ArrayRef<Dim> shape, ArrayRef<int64_t> order) const;
  /// 1 if the same memory can be viewed under the shape `to`, and else 0.
  Dim canView(ArrayRef<Dim> from, ArrayRef<Dim> to) const;
  /// That view's layout.
  Layout viewedAs(ArrayRef<Dim> from, ArrayRef<Dim> to) const;

private:
  /// Turns `result`, which is dense, into the view's layout on all axes that are longer than 1.
  void findStrides(Layout &result, ArrayRef<Dim> from, ArrayRef<Dim> to) const;
};

/// 1 where `condition` holds, and 0 elsewhere.
Dim indicate(Condition condition);

} // namespace tenon::aten
