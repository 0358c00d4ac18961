/// Scalar functions that a dialect lacks, written with others.

#pragma once

#include "core/Tensor.h"

namespace tenon::exporters {

/// `function` of whole tensors, in terms of simpler core functions, which may need the same again.
/// Absent for one that has no such form. `expm1`, `log1p`, `atan2` and the remainder of floats have
/// the accuracy of f32. The others have that of their dtype.
Tensor inSimplerFunctions(Function function, ArrayRef<Tensor> operands);

/// Whether `x` is below 0 or is -0.0.
Tensor isNegative(Tensor x);

} // namespace tenon::exporters
