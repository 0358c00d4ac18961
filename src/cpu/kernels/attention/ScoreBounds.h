#pragma once

#include "cpu/kernels/attention/AttentionEmitter.h"

namespace tenon::cpu {

/// A bound on the scores of some queries and keys whose products are within `bound` of 0, or NaN.
/// It takes a few scalar instructions, and is tight where a mask is a function of the positions.
Val emitHighestScore(AttentionEmitter &emitter, Range<Val> rows, Range<Val> keys, Val bound);

/// Whether `op` only rises, or only falls, with each of those operands that `vary`, unless it
/// wraps.
bool isMonotonicIn(mlir::Operation *op, function_ref<bool(mlir::Value)> varies);

} // namespace tenon::cpu
