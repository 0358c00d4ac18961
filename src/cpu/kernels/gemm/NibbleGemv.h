/// GEMV of floats and a weight of 4 to 6 bits. Widening the codes would take longer than
/// reading them. So a row becomes integers of two or three bytes, with a scale for each 32 or 64,
/// and the codes are multiplied as they are by each of those bytes.

#pragma once

#include "cpu/kernels/gemm/Gemv.h"

namespace tenon::cpu {

/// The tallest strip that it takes, which may be 0.
int64_t mostNibbleRows(const PanelFormat &format, int64_t depth, const Target &target);

/// Writes the sums of the strip. Returns false instead if a row has a value that is not finite, or
/// one so large that the integers would lose the others.
Val emitNibbleGemv(EmitContext &context, const GemvStrip &strip, const PanelFormat &format,
                   const PanelPointers &first, int64_t depth);

} // namespace tenon::cpu
