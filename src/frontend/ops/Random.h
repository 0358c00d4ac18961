/// Random numbers are a function of a key: a `U32` vector that starts with its two words.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// The state of a model that draws random numbers: a key, and then a count that each call raises.
/// Tenon's runtime gives each call a key of its own, and the number of calls before it.
inline constexpr llvm::StringLiteral drawsName = "#draws";
inline Array firstDraws() { return Array::zeros(DType::U32, {3}); }
Tensor countOfDraws(Tensor draws);
/// `draws` with its count raised.
Tensor nextDraws(Tensor draws);

/// Another key for each pair of `U32` scalars.
Tensor deriveKey(Tensor key, Tensor first, Tensor second);

/// `U64`, each value as likely as any other.
Tensor randomBits(ArrayRef<Dim> shape, Tensor key);
/// f64 from 0 up to 1.
Tensor randomUniform(ArrayRef<Dim> shape, Tensor key);
/// Those of NumPy's `RandomState`, which ONNX's reference uses. `seed` is a `U32` scalar.
Tensor numpyUniform(ArrayRef<Dim> shape, Tensor seed);
/// f64 with a mean of 0 and a variance of 1, from two uniform tensors stacked on a first axis.
Tensor normalFromUniform(Tensor pairs);

} // namespace tenon
