#include "cpu/program/KernelLibrary.h"

#include "cpu/kernels/Kernels.h"

#include "llvm/IR/StructuralHash.h"

namespace tenon::cpu {

Launch KernelLibrary::emit(Kernel kernel) {
  Launch launch = emitKernel(kernel, context);
  // The hash includes constants: the steps of an unrolled loop differ in nothing else.
  auto &similar = tasksByHash[llvm::StructuralHash(*launch.task, /*DetailedHash=*/true) >> 1];
  for (llvm::Function *earlier : similar)
    if (llvm::FunctionComparator(earlier, launch.task, &numbers).compare() == 0) {
      std::exchange(launch.task, earlier)->eraseFromParent();
      return launch;
    }
  similar.push_back(launch.task);
  return launch;
}

} // namespace tenon::cpu
