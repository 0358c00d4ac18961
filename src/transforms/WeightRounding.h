/// Rounds a `[depth, columns]` matrix of f32 to codes and scales, without calibration.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// A factor for each row, which leaves the rows about equally large once they are divided by it.
/// Then no input channel sets the step of its whole group. This is the balancing of SINQ.
Array balancingFactorsOf(const Array &values);

/// Builds the `tn.dequantize` that is nearest to `values`, or nothing if one is not finite. Each
/// row is first divided by its entry in `factors`, if there are any.
Tensor roundWeight(const Array &values, int64_t bits, const std::optional<Array> &factors);

} // namespace tenon
