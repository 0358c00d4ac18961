#pragma once

#include "support/Array.h"

namespace tenon::arrays {

/// How many elements apart the neighbours along each axis of a dense array are.
inline Sizes stridesOf(ArrayRef<int64_t> shape) {
  // The other sizes of an empty array may be too large to multiply.
  Sizes strides(shape.size(), countOf(shape) == 0 ? 0 : 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

inline int64_t offsetOf(ArrayRef<int64_t> index, ArrayRef<int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis)
    offset += index[axis] * strides[axis];
  return offset;
}

/// Calls `visit(index)` in row-major order. An extent below 1 leaves no index.
template <typename Visit> void forEachIndex(ArrayRef<int64_t> extents, Visit visit) {
  if (llvm::any_of(extents, [](int64_t extent) { return extent <= 0; }))
    return;
  Sizes index(extents.size(), 0);
  size_t axis = 0;
  do {
    visit(ArrayRef<int64_t>(index));
    for (axis = extents.size(); axis > 0 && ++index[axis - 1] == extents[axis - 1]; --axis)
      index[axis - 1] = 0;
  } while (axis > 0);
}

} // namespace tenon::arrays
