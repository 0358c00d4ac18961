#pragma once

#include "core/Function.h"
#include "exporters/Types.h"
#include "exporters/linalg/Code.h"

namespace tenon::linalg {

/// A scalar function, as `Functions.def` defines it. `dtype` is that of the last operand.
Value applyFunction(Code &code, const Types &types, Function function, ArrayRef<Value> operands,
                    DType dtype, DType result);

Value convertScalar(Code &code, const Types &types, Value value, DType from, DType to);

} // namespace tenon::linalg
