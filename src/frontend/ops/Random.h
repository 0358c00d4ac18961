/// Random numbers are a function of their seed, a `U32` scalar.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// f64 from 0 up to 1: those of NumPy's `RandomState`, which ONNX's reference uses.
Tensor randomUniform(ArrayRef<Dim> shape, Tensor seed);
/// f64 with a mean of 0 and a variance of 1, made from `randomUniform`.
Tensor randomNormal(ArrayRef<Dim> shape, Tensor seed);

} // namespace tenon
