/// GEMV of floats and a quantised weight, where turning the codes into floats would take longer
/// than reading them. The row is rounded to integers instead, and multiplies the codes as they are.

#pragma once

#include "cpu/kernels/gemm/Gemv.h"

namespace tenon::cpu {

/// The tallest strip that it takes, which may be 0.
int64_t mostIntegerRows(const PanelFormat &format, int64_t depth, const Target &target);

/// Writes the sums of the strip. Returns false instead if a row has a value that is not finite, or
/// one so large that the integers would lose the others.
Val emitIntegerGemv(EmitContext &context, const GemvStrip &strip, const PanelFormat &format,
                    const PanelPointers &first, int64_t depth);

} // namespace tenon::cpu
