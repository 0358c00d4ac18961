/// GEMV of one row of floats and a weight of 4 to 6 bits. Widening the codes would take longer than
/// reading them. So the row becomes integers of two or three bytes, with a scale for each 32, and
/// the codes are multiplied as they are by each of those bytes.

#pragma once

#include "cpu/kernels/gemm/PanelReader.h"

namespace tenon::cpu {

bool suitsNibbleGemv(const PanelFormat &format, int64_t depth, const Target &target);

/// Writes the sums of the panels that hold `width` columns. Returns false instead if the row has a
/// value that is not finite, or one so large that the integers would lose the others.
Val emitNibbleGemv(EmitContext &context, const PanelFormat &format, const PanelPointers &first,
                   Val run, int64_t depth, Val width, Val sums);

} // namespace tenon::cpu
