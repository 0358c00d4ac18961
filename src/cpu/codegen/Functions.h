#pragma once

#include "core/Function.h"
#include "cpu/codegen/RuntimeContext.h"

namespace tenon::cpu {

/// Emits a function of `Functions.def` on operands of `dtype`. The caller reports an integer
/// divisor of 0, which gives some value here.
Val emitFunction(Function function, ArrayRef<Val> operands, DType dtype, DType result,
                 RuntimeContext &runtime);

} // namespace tenon::cpu
