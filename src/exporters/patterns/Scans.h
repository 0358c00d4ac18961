#pragma once

#include "core/ir/Ops.h"

namespace tenon::exporters {

/// A running add, mul, min or max of the target of a `tn.update`, which includes each element.
struct Scan {
  Function function;
  size_t axis;
};

std::optional<Scan> matchScan(UpdateOp op, const Facts &facts);

/// What the scan `op` combines. A sum in blocks or in a tree is accurate without the f64 that a
/// sequential sum of f32 is given, and many targets lack that type.
Tensor termsOf(UpdateOp op);

} // namespace tenon::exporters
