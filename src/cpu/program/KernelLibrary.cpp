#include "cpu/program/KernelLibrary.h"

#include "cpu/kernels/Kernels.h"
#include "cpu/passes/Body.h"

#include "llvm/IR/StructuralHash.h"

namespace tenon::cpu {

Launch KernelLibrary::emit(mlir::Operation *kernel) {
  Launch launch = dotOf(kernel) ? emitContraction(cast<GenerateOp>(kernel), workshop)
                                : emitLoopNest(kernel, workshop);
  auto &similar = tasksByHash[llvm::StructuralHash(*launch.task) >> 1];
  for (llvm::Function *earlier : similar)
    if (llvm::FunctionComparator(earlier, launch.task, &numbers).compare() == 0) {
      std::exchange(launch.task, earlier)->eraseFromParent();
      return launch;
    }
  similar.push_back(launch.task);
  return launch;
}

} // namespace tenon::cpu
