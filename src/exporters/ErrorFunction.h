#pragma once

#include "core/Tensor.h"

namespace tenon::exporters {

// Of f32 or f64, from polynomials and `exp`.
Tensor errorFunction(Tensor x);
Tensor errorComplement(Tensor x);

} // namespace tenon::exporters
