/// GEMV of one row of floats and a 4-bit weight. Widening the codes would take longer than reading
/// them. So the row becomes integers of 23 bits, with a scale for each 32, and the codes are
/// multiplied as they are by each of those integers' three bytes.

#pragma once

#include "cpu/kernels/gemm/PanelReader.h"

namespace tenon::cpu {

bool suitsInt4Gemv(const PanelFormat &format, int64_t depth, const Target &target);

/// Writes the sums of the panels that hold `width` columns. Returns false instead if the row has a
/// value that is not finite, or one so large that the integers would lose the others.
Val emitInt4Gemv(EmitContext &context, const PanelFormat &format, const PanelPointers &first,
                 Val run, int64_t depth, Val width, Val sums);

} // namespace tenon::cpu
