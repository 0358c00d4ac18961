#pragma once

#include "dim/Dim.h"

namespace tenon {

/// Two or three lists of dims, end to end.
inline Dims joined(ArrayRef<Dim> front, ArrayRef<Dim> middle, ArrayRef<Dim> back = {}) {
  Dims result(front);
  llvm::append_range(result, middle);
  llvm::append_range(result, back);
  return result;
}

} // namespace tenon
