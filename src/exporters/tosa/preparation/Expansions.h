/// What TOSA has no op for, written in core ops that it has.

#pragma once

#include "exporters/patterns/Pools.h"

namespace tenon::tosa {

// Sort.cpp
/// As `argsort`.
Tensor sortedOrder(Tensor keys, Dim count);

// FloatBits.cpp
/// A bitcast to or from a float, by arithmetic. It keeps neither the sign nor the payload of a NaN.
Tensor floatBitcast(MapOp op);

// Products.cpp
/// As `reduce`.
Tensor integerProduct(Tensor x, ArrayRef<int64_t> axes);
/// The windows of `x` for a result of `shape`, as `[batch, (position, tap)..., channels]`.
Tensor patchesOf(Tensor x, const exporters::Windows &windows, ArrayRef<Dim> shape, Tensor fill);
/// The operands of a convolution as those of a product, which is `[groups, positions, filters]`.
std::pair<Tensor, Tensor> asMatrices(Tensor patches, Tensor weights, int64_t groups);

} // namespace tenon::tosa
