#pragma once

#include "core/Tensor.h"

namespace tenon {

/// Both have the shape of the labels, and are 0 where one is ignored.
struct Losses {
  Tensor values;
  /// A mean divides by the sum of these.
  Tensor weights;
};

/// The classes are on axis 1. The `weights` of the classes, and the `I64` scalar label that is
/// `ignored`, may be absent.
Losses negativeLogLikelihood(Tensor logProbabilities, Tensor labels, Tensor weights,
                             Tensor ignored);

} // namespace tenon
