/// The core's scalar functions on wires, whose dtypes do not say how their bits are to be read.

#pragma once

#include "exporters/tosa/graph/Ops.h"

namespace tenon::tosa {

/// Whether `apply` takes `function`. The others are written in core ops first.
bool isPrimitive(Function function, DType from, DType to);

/// The last operand stands for the dtype `from`, and the result for `to`. Both are demoted. TOSA
/// has only a reciprocal and its square root, so quotients and roots may be off by a unit in the
/// last place, unless `isExact`.
Wire apply(Function function, ArrayRef<Wire> operands, DType from, DType to, bool isExact = false);
/// Combines an axis. A product is of floats, and a sum is of f32 or integers.
Wire applyAlong(Function function, const Wire &x, int64_t axis, DType dtype);

//===--- Integers.cpp ---===//

Interval rangeOf(DType dtype);
/// The values of `x` in an i32 or an i64. The top bit of a u32 or a u64 becomes its sign.
Wire widened(const Wire &x, DType dtype);
/// `x`, which is widened and has values in `range`, wrapped to `dtype`.
Wire wrapped(const Wire &x, Interval range, DType dtype);
/// Maps the order of unsigned integers to that of signed ones, and back.
Wire flipSign(const Wire &x);
Wire applyToIntegers(Function function, ArrayRef<Wire> operands, DType dtype);
Wire convert(const Wire &x, DType from, DType to);

} // namespace tenon::tosa
