/// What the core ops do to concrete arrays. Operands that no valid program gives, such as a slice
/// out of range, throw an `InternalError`. A result may share its bytes with an operand.

#pragma once

#include "core/Function.h"
#include "support/Error.h"

namespace tenon::arrays {

using Numbers = ArrayRef<int64_t>;

//===--- Views.cpp. These move bytes, and so take any dtype. ----------------------------------===//

Array reshape(const Array &x, Numbers shape);
Array transpose(const Array &x, Numbers permutation);
Array broadcast(const Array &x, Numbers shape);
Array slice(const Array &x, Numbers starts, Numbers steps, Numbers shape);
Array pad(const Array &x, const Array &value, Numbers low, Numbers shape);
Array concat(ArrayRef<Array> parts, int64_t axis);
Array gather(const Array &x, const Array &indices, int64_t axis);
/// An array with bytes of its own, which the caller may write to.
Array copy(const Array &x);
Array load(const Array &x, Numbers index);
void store(Array &target, Numbers index, const Array &scalar);

//===--- Pointwise.cpp and Conversion.cpp -----------------------------------------------------===//

/// `dtype` is the result's. Only `convert` and `bitcast` need it.
Array map(Function function, ArrayRef<Array> operands, DType dtype);
Array convert(const Array &x, DType dtype);

//===--- Quantization.cpp ---------------------------------------------------------------------===//

Array quantize(const Array &x, const Array &scale, const Array &zero, Numbers blocks, int64_t bits);
/// Gives i32 if `scale` is null.
Array dequantize(const Array &codes, const Array *scale, const Array &zero, Numbers blocks,
                 int64_t bits);

//===--- Reductions.cpp and Contractions.cpp --------------------------------------------------===//

Array reduce(Function function, const Array &x, Numbers axes);
Array argsort(const Array &keys, int64_t count);
Array matmul(const Array &left, const Array &right);

struct Sliding {
  Numbers strides;
  Numbers dilations;
  Numbers low;
  int64_t groups;
};
/// `positions` is the spatial part of the result's shape.
Array convolution(const Array &x, const Array &weights, const Sliding &sliding, Numbers positions);

} // namespace tenon::arrays
