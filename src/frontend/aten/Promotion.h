/// PyTorch's type promotion.

#pragma once

#include "frontend/aten/Value.h"

namespace tenon::aten {

/// `torch.promote_types`
DType promoteTypes(DType a, DType b);
/// `torch.result_type`: a tensor of rank 0 counts only if it is of a higher kind (bool, integer,
/// float) than the other tensors, and a number only if it is of a higher kind than all.
DType resultType(ArrayRef<Value> operands);
/// The dtype of `sin(x)` and its like.
inline DType floatTypeOf(DType dtype) { return isFloat(dtype) ? dtype : DType::F32; }
/// `torch.can_cast`
bool canCast(DType from, DType to);

/// `operand` as a `dtype`, in the type in which that is computed: f32 for f16 and bf16. A number
/// is not rounded on the way.
Tensor computedAs(const Value &operand, DType dtype);

} // namespace tenon::aten
