#include "cpu/kernels/Kernels.h"

namespace tenon::cpu {

Launch emitKernel(Kernel kernel, EmitContext &context) {
  using Emitter = Launch (*)(Kernel, EmitContext &);
  static constexpr std::pair<StringRef, Emitter> emitters[] = {
      {"pointwise", emitLoopNest}, {"reduction", emitLoopNest},  {"update", emitLoopNest},
      {"contraction", emitGemm},   {"depthwise", emitDepthwise}, {"winograd", emitWinograd},
      {"attention", emitGroup},    {"rowwise", emitGroup},
  };
  for (auto [family, emit] : emitters)
    if (family == kernel.getFamily())
      return emit(kernel, context);
  fail<InternalError>("{0}: there is no emitter for the family '{1}'", describe(kernel.getLoc()),
                      kernel.getFamily());
}

} // namespace tenon::cpu
