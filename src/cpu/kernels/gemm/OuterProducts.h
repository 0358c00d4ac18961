/// Few rows times a weight that arrives at run time with a run for each step of depth, as GPT-2's
/// does. A few runs at a time are read in place, while the sums wait in the cache.

#pragma once

#include "cpu/kernels/gemm/WeightInPlace.h"

namespace tenon::cpu {

/// Not negative where this kernel can run, and is faster than packing the weight.
Dim suitsOuterProducts(GenerateOp kernel, const WeightInPlace &weight);

Launch emitOuterProducts(GenerateOp kernel, const WeightInPlace &weight, EmitContext &context);

} // namespace tenon::cpu
