/// A linear layer whose weight arrives at run time, with a run of floats for each column. Packing
/// that would take longer than the product, so the operands change places: the microkernel reads
/// the weight in place as its rows, the activation is packed, and the sums are transposed back.

#pragma once

#include "cpu/kernels/gemm/WeightInPlace.h"

namespace tenon::cpu {

/// For a `weight` whose steps of depth lie side by side.
Launches emitTransposedGemm(GenerateOp kernel, const WeightInPlace &weight, EmitContext &context);

} // namespace tenon::cpu
