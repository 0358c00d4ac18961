/// The emitter of each family of kernels.

#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// Emits `kernel` with the emitter that `Kernels.cpp` lists for its family.
Launches emitKernel(Kernel kernel, EmitContext &context);

/// Any `tn.generate` without a `tn.dot`, and `tn.update`: pointwise chains, copies, row reductions,
/// windows, scatters and scans.
Launch emitLoopNest(Kernel kernel, EmitContext &context);

/// A `tn.generate` around a `tn.dot`, with its epilogue. There is one for each algorithm.
Launches emitGemm(Kernel kernel, EmitContext &context);
Launch emitDepthwise(Kernel kernel, EmitContext &context);
Launches emitWinograd(Kernel kernel, EmitContext &context);

/// Any `tn.group`.
Launch emitGroup(Kernel kernel, EmitContext &context);
/// One with a `tn.dot`. It is flash attention where the group's kernels have that meaning.
Launches emitAttention(Kernel kernel, EmitContext &context);

/// A `tn.call`: the C function of a custom op.
Launch emitCall(Kernel kernel, EmitContext &context);

} // namespace tenon::cpu
