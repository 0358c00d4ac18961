#include "cpu/kernels/Kernels.h"

namespace tenon::cpu {

/// Softmax is a group of reductions.
static Launch emitReduction(Kernel kernel, EmitContext &context) {
  return isa<GroupOp>(*kernel) ? emitGroup(kernel, context) : emitLoopNest(kernel, context);
}

template <Launch (*emit)(Kernel, EmitContext &)>
static Launches asOneTask(Kernel kernel, EmitContext &context) {
  return {emit(kernel, context)};
}

Launches emitKernel(Kernel kernel, EmitContext &context) {
  using Emitter = Launches (*)(Kernel, EmitContext &);
  static constexpr std::pair<StringRef, Emitter> emitters[] = {
      {"pointwise", asOneTask<emitLoopNest>},
      {"reduction", asOneTask<emitReduction>},
      {"update", asOneTask<emitLoopNest>},
      {"contraction", emitGemm},
      {"depthwise", asOneTask<emitDepthwise>},
      {"winograd", emitWinograd},
      {"attention", emitAttention},
      {"call", asOneTask<emitCall>},
  };
  for (auto [family, emit] : emitters)
    if (family == kernel.getFamily())
      return emit(kernel, context);
  fail<InternalError>("{0}: there is no emitter for the family '{1}'", describe(kernel.getLoc()),
                      kernel.getFamily());
}

} // namespace tenon::cpu
