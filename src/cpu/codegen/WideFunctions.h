/// The f32 functions that are computed in f64 lanes, as straight vector code. That takes twice the
/// instructions, but needs no tricks to be within one unit in the last place.

#pragma once

#include "core/Function.h"
#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// Returns null if `function` is none of them. `exactly` computes it in the C library, which only
/// rare operands need: an angle beyond 2^24, a quotient beyond 2^28, and lgamma below 0.
Val emitWideFunction(Function function, ArrayRef<Val> operands, function_ref<Val()> exactly);

} // namespace tenon::cpu
