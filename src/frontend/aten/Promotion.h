/// PyTorch's type promotion.

#pragma once

#include "frontend/aten/Value.h"

namespace tenon::aten {

/// `torch.promote_types`
DType promoteTypes(DType a, DType b);
/// `torch.result_type`: a tensor of rank 0 counts only if it is of a higher kind (bool, integer,
/// float) than the other tensors, and a number only if it is of a higher kind than all.
DType resultType(ArrayRef<Value> operands);
inline DType defaultFloat() { return Memory::current().defaultFloat; }
/// The dtype of `sin(x)` and its like.
inline DType floatTypeOf(DType dtype) { return isFloat(dtype) ? dtype : defaultFloat(); }
/// `torch.can_cast`
bool canCast(DType from, DType to);
/// `Tensor.to`. Unlike `convert`, it wraps a float into 8 or 16 bits, as it does an integer.
Tensor castTo(Tensor x, DType dtype);
/// The number `given` as a scalar of `dtype`. One that an integer type cannot hold is an error, as
/// in PyTorch, which lets only a negative integer wrap into an unsigned type.
Tensor checkedNumber(const Value &given, DType dtype);
/// The number `given` as a bound for elements of `dtype`, and so moved into that type's range.
Tensor boundFor(const Value &given, DType dtype, bool isLower);

/// `operand` as a `dtype`, in the type in which that is computed: f32 for f16 and bf16. A number
/// is not rounded on the way.
Tensor computedAs(const Value &operand, DType dtype);

} // namespace tenon::aten
