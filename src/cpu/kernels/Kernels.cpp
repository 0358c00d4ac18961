#include "cpu/kernels/Kernels.h"

namespace tenon::cpu {

/// Softmax is a group of reductions.
static Launch emitReduction(Kernel kernel, EmitContext &context) {
  return isa<GroupOp>(*kernel) ? emitGroup(kernel, context) : emitLoopNest(kernel, context);
}

Launch emitKernel(Kernel kernel, EmitContext &context) {
  using Emitter = Launch (*)(Kernel, EmitContext &);
  static constexpr std::pair<StringRef, Emitter> emitters[] = {
      {"pointwise", emitLoopNest}, {"reduction", emitReduction}, {"update", emitLoopNest},
      {"contraction", emitGemm},   {"depthwise", emitDepthwise}, {"winograd", emitWinograd},
      {"attention", emitGroup},    {"call", emitCall},
  };
  for (auto [family, emit] : emitters)
    if (family == kernel.getFamily())
      return emit(kernel, context);
  fail<InternalError>("{0}: there is no emitter for the family '{1}'", describe(kernel.getLoc()),
                      kernel.getFamily());
}

} // namespace tenon::cpu
