#pragma once

#include "core/ir/Ops.h"

namespace tenon::exporters {

/// A product of `tn.dequantize` ops without scales as one of i8, with the zero points as further
/// terms. Absent for any other op.
Tensor asProductOfBytes(mlir::Operation *op);
/// The same, but where both zero points are constant, each factor is its i8 less that number.
Tensor asProductWithZeroPoints(mlir::Operation *op);
/// The i8 that `value` is converted from, if it is i32, or else null.
mlir::Value bytesBehind(mlir::Value value);

} // namespace tenon::exporters
