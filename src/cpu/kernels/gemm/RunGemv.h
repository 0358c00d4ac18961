/// GEMV of a strided operand, such as a KV cache. Up to three rows share each load of it.

#pragma once

#include "cpu/kernels/gemm/Gemv.h"
#include "cpu/kernels/gemm/Runs.h"

namespace tenon::cpu {

/// For columns that are runs of `depth` elements, as attention's keys are.
void emitColumnGemv(EmitContext &context, const GemvStrip &strip, int64_t depth, const Runs &runs);

/// For steps of depth that are runs of `width` elements, as its values are.
void emitRowGemv(EmitContext &context, const GemvStrip &strip, int64_t width, const Runs &runs);

} // namespace tenon::cpu
