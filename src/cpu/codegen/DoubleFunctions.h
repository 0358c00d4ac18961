/// The f64 functions that models spend time in, as straight vector code.

#pragma once

#include "core/Function.h"
#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// Within 3 units in the last place. Returns null if `function` is none of them. `exactly` computes
/// it in the C library, which only a sine or cosine of more than 2^20 needs.
Val emitDoubleFunction(Function function, Val x, function_ref<Val()> exactly);

} // namespace tenon::cpu
