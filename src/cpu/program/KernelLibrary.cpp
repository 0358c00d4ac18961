#include "cpu/program/KernelLibrary.h"

#include "cpu/kernels/Kernels.h"

#include "llvm/IR/StructuralHash.h"

namespace tenon::cpu {

Launches KernelLibrary::emit(Kernel kernel) {
  Launches launches = emitKernel(kernel, context);
  for (Launch &launch : launches)
    launch.task = share(launch.task);
  return launches;
}

llvm::Function *KernelLibrary::share(llvm::Function *task) {
  // The hash includes constants: the steps of an unrolled loop differ in nothing else.
  auto &similar = tasksByHash[llvm::StructuralHash(*task, /*DetailedHash=*/true) >> 1];
  for (llvm::Function *earlier : similar)
    if (llvm::FunctionComparator(earlier, task, &numbers).compare() == 0) {
      task->eraseFromParent();
      return earlier;
    }
  return similar.emplace_back(task);
}

} // namespace tenon::cpu
