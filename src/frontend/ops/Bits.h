#pragma once

#include "core/Tensor.h"

namespace tenon {

/// The bytes of `x` read as `dtype`, lowest first. If the widths differ, so does the last axis. A
/// byte that is not 0 is true.
Tensor reinterpretBits(Tensor x, DType dtype);

/// Unlike `x < 0`, it is true of a negative zero.
Tensor hasSignBit(Tensor x);

} // namespace tenon
