#pragma once

#include "core/Tensor.h"

namespace tenon {

/// Swaps the last two axes.
inline Tensor transposed(Tensor x) { return moveAxis(x, -1, -2); }

/// NumPy's `matmul`: either operand may be a vector.
Tensor matrixProduct(Tensor a, Tensor b);

/// NumPy's `einsum`, as matrix products from left to right.
Tensor einsum(StringRef equation, ArrayRef<Tensor> operands);

} // namespace tenon
