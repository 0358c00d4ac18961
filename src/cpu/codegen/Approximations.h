/// The f32 functions that models spend time in, as straight vector code. Each keeps NaN, and is
/// right at the infinities and at zero.

#pragma once

#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// By Horner's rule. The coefficient of the highest power comes first.
Val polynomial(Val x, ArrayRef<double> coefficients);

/// Within 1.5 units in the last place. Where subnormals are flushed, it may be 0 below 2^-125.
Val approximateExp(Val x);
/// `scale * exp(x)` for softmax, where `x` is not above 0, and `scale` is a scalar power of two.
/// The error is below 2^-22 of `scale`, and the result may be 0 below 2^-125.
Val approximateExpOfNegative(Val x, Val scale);
/// Within 2 units.
Val approximateLog(Val x);
/// Within 7 units.
Val approximateTanh(Val x);
/// Within 7 units.
Val approximateErf(Val x);

} // namespace tenon::cpu
