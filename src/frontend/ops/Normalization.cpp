#include "frontend/ops/Normalization.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon {

Tensor softmax(Tensor x, ArrayRef<int64_t> axes) {
  return widened(x, [&](Tensor wide) {
    Tensor weights = exp(wide - reduce(Function::Max, wide, axes));
    return weights * (1 / sum(weights, axes));
  });
}

Tensor logSoftmax(Tensor x, ArrayRef<int64_t> axes) {
  return widened(x, [&](Tensor wide) {
    Tensor shifted = wide - reduce(Function::Max, wide, axes);
    // The largest element's own 1 stays out of the sum, in which it would swamp the small terms.
    Tensor isLargest = equal(shifted, 0);
    Tensor ties = sum(convert(isLargest, wide.dtype()), axes) - 1;
    return shifted - map(Function::Log1p, {sum(where(isLargest, 0, exp(shifted)), axes) + ties});
  });
}

Standardized standardize(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  x = widen(x);
  Tensor centre = mean(x, axes);
  Tensor centred = x - centre;
  Tensor variance = mean(square(centred), axes);
  Tensor inverseDeviation = 1 / sqrt(variance + epsilon);
  return {centred * inverseDeviation, centre, variance, inverseDeviation};
}

Tensor inverseRms(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  return 1 / sqrt(mean(square(widen(x)), axes) + epsilon);
}

Tensor divideByRms(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  x = widen(x);
  return x * inverseRms(x, axes, epsilon);
}

Tensor affine(Tensor x, Tensor scale, Tensor bias) {
  if (scale)
    x = x * broadcastTo(convert(scale, x.dtype()), x.shape());
  if (bias)
    x = x + broadcastTo(convert(bias, x.dtype()), x.shape());
  return x;
}

Tensor perChannel(Tensor values, Tensor x) {
  checkLeastRank(x, 2);
  require(eq(values.count(), x.dim(1)), "it has {} values for {} channels", values.count(),
          x.dim(1));
  return alignAt(flatten(values), 1, x.rank());
}

} // namespace tenon
