#pragma once

#include "support/Array.h"

namespace tenon::arrays {

/// Where the elements of a box lie in an array: `offset + index . strides`, in elements.
struct Placement {
  int64_t offset = 0;
  Sizes strides;
};

/// Copies a box of the shape `extents` from `source` to `target`, which has the same dtype. It is
/// quick enough to pack a model's weights.
void copyBox(ArrayRef<int64_t> extents, const Array &source, const Placement &from, Array &target,
             const Placement &to);

} // namespace tenon::arrays
