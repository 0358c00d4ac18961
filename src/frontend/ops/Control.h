/// Branches and loops over any `Value`.

#pragma once

#include "frontend/ops/Value.h"

namespace tenon {

/// The value of a boolean of one element, if it can be proved.
std::optional<bool> decide(Tensor condition);

/// `ifElse` for values.
Values branch(Tensor condition, function_ref<Values()> then, function_ref<Values()> otherwise);

/// `whileLoop` for values.
Values repeat(ArrayRef<Value> initial, function_ref<Values(ArrayRef<Value>)> body);

/// `build(axes)` with the axes in the integer tensor `axes`, counted from the start and sorted.
/// If they are known only at run time, there is a branch for each set that they can be.
Tensor withAxes(Tensor axes, int64_t rank, function_ref<Tensor(ArrayRef<int64_t>)> build);

/// One dim for each axis: `values[i]` at `axes[i]`, and `others` elsewhere. The axes may be known
/// only at run time; absent, they are the first ones.
Dims spreadOverAxes(ArrayRef<Dim> values, Tensor axes, ArrayRef<Dim> others);

} // namespace tenon
