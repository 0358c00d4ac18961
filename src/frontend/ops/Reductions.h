/// Reductions keep their axes, with size 1, unless they say otherwise.

#pragma once

#include "core/Tensor.h"

namespace tenon {

inline Tensor sum(Tensor x, ArrayRef<int64_t> axes) { return reduce(Function::Add, x, axes); }
/// A scalar.
Tensor sumAll(Tensor x);
Tensor mean(Tensor x, ArrayRef<int64_t> axes);
Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes);
/// `sum(abs(x) ^ p) ^ (1 / p)`, or its limit. For 0, how many elements are not zero.
Tensor norm(Tensor x, ArrayRef<int64_t> axes, double p);

/// The position of the `Function::Min` or `Max`. A NaN wins; of ties, the first or the last.
Tensor argExtreme(Function extreme, Tensor x, int64_t axis, bool takeLast);

/// Each element combined with all those before it along `axis`.
Tensor cumulative(function_ref<Tensor(Tensor, Tensor)> combine, Tensor x, int64_t axis);
Tensor cumulative(Function function, Tensor x, int64_t axis);

} // namespace tenon
