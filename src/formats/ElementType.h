/// Element types by their numbers in ONNX's `TensorProto.DataType`, of which not all are a `DType`.

#pragma once

#include "support/DType.h"

namespace tenon {

/// The torch dialect's spelling, which is `unk` for a number that ONNX does not have.
StringRef nameOfElement(int64_t element);

/// The inverse of `nameOfElement`, with 0 for a spelling that it never gives.
int64_t elementNamed(StringRef name);

/// The type of the real and imaginary parts, if the element is complex.
std::optional<DType> partOfElement(int64_t element);

/// Throws an `Error` that names the type if Tenon lacks it.
DType dtypeOfElement(int64_t element);

} // namespace tenon
