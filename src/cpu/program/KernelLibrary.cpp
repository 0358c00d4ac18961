#include "cpu/program/KernelLibrary.h"

#include "cpu/kernels/Kernels.h"
#include "cpu/passes/Body.h"

#include "llvm/IR/StructuralHash.h"

namespace tenon::cpu {

static Launch emitKernel(mlir::Operation *kernel, Workshop &workshop) {
  if (auto group = dyn_cast<GroupOp>(kernel))
    return emitGroup(group, workshop);
  DotOp dot = dotOf(kernel);
  if (!dot)
    return emitLoopNest(kernel, workshop);
  auto contraction = cast<GenerateOp>(kernel);
  if (!readsRuns(dot, leftFactorOf(dot).load))
    fail<InternalError>("{0}: the left factor of a contraction is strided", describe(dot.getLoc()));
  switch (dot.getMethod()) {
  case Method::Plain:
  case Method::Packed:
    return emitContraction(contraction, workshop);
  case Method::Winograd2:
  case Method::Winograd4:
    return emitWinograd(contraction, workshop);
  case Method::Lanewise:
    return emitDepthwise(contraction, workshop);
  }
  llvm_unreachable("no other method");
}

Launch KernelLibrary::emit(mlir::Operation *kernel) {
  Launch launch = emitKernel(kernel, workshop);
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
