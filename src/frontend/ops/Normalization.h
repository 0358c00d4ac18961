#pragma once

#include "core/Tensor.h"

namespace tenon {

// These compute f16 and bf16 in f32.
Tensor softmax(Tensor x, ArrayRef<int64_t> axes);
Tensor logSoftmax(Tensor x, ArrayRef<int64_t> axes);

/// Its members are f32 where the input is f16 or bf16.
struct Standardized {
  /// With a mean of 0 and a variance of 1.
  Tensor values;
  Tensor mean;
  Tensor variance;
  Tensor inverseDeviation;
};
Standardized standardize(Tensor x, ArrayRef<int64_t> axes, double epsilon);

/// One over the root mean square, and `x` times that. Both are f32 where `x` is f16 or bf16.
Tensor inverseRms(Tensor x, ArrayRef<int64_t> axes, double epsilon);
Tensor divideByRms(Tensor x, ArrayRef<int64_t> axes, double epsilon);

/// `x * scale + bias` in the dtype of `x`. Either may be absent, and each broadcasts to `x`.
Tensor affine(Tensor x, Tensor scale, Tensor bias);
/// The vector `values`, which has one for each channel of `x`, shaped to broadcast along axis 1.
Tensor perChannel(Tensor values, Tensor x);

} // namespace tenon
