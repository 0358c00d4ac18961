#pragma once

#include "frontend/onnx/Rules.h"

namespace tenon::onnx {

/// The rule of an op that a C function computes. `signature` is such as
/// `top(f32[..., n], k: i64) -> f32[..., k]`, where `k` is an attribute. A mistake in it throws a
/// `UsageError`.
Rule ruleOfCFunction(StringRef signature);

} // namespace tenon::onnx
