#include "cpu/program/Work.h"

#include "core/ir/State.h"
#include "cpu/kernels/gemm/Microkernel.h"
#include "cpu/program/MemoryPlan.h"
#include "fusion/Body.h"
#include "fusion/Ownership.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/MapVector.h"

namespace tenon::cpu {
namespace {

/// How often `op` runs. An inner loop whose length differs from element to element counts once.
Dim countRuns(mlir::Operation *op) {
  mlir::Operation *kernel = kernelOf(op);
  auto update = dyn_cast<UpdateOp>(kernel);
  ArrayRef<Dim> steps = update ? update.getSteps() : shapeOf(kernel->getResult(0));
  mlir::Operation *top = kernel->getRegion(0).findAncestorOpInRegion(*op);
  Dim runs = product(hasLoop(top) ? steps.take_front(loopDepthsIn(kernel)[top]) : steps);
  for (op = op->getParentOp(); op != kernel; op = op->getParentOp()) {
    auto isInner = [&](mlir::Value token) {
      return kernel->isAncestor(token.getParentRegion()->getParentOp());
    };
    if (auto extents = op->getAttrOfType<DimsAttr>("extents");
        extents && llvm::none_of(tokensIn(op->getOperands()), isInner))
      runs = runs * product(extents.getValue());
  }
  return runs;
}

Work workOf(Kernel kernel, const Target &target) {
  mlir::Value result = kernel->getResult(0);
  Substitution lengths;
  for (mlir::BlockArgument input : kernel->getParentOfType<mlir::func::FuncOp>().getArguments())
    if (std::optional<Buffer> buffer = bufferOf(input))
      lengths[buffer->capacity()] = buffer->length;
  auto withoutSpare = [&](Dim dim) { return substitute(dim, lengths); };
  Work work{kernel.getFamily(), {}, llvm::map_to_vector<4>(shapeOf(result), withoutSpare), 0, 0};
  auto name = [&](mlir::Operation *op) {
    if (std::string node = describe(op->getLoc());
        !node.empty() && !llvm::is_contained(work.nodes, node))
      work.nodes.push_back(node);
  };
  kernel->walk([&](DotOp dot) {
    name(dot);
    if (multipliesInt16(dot.getSpec(), target))
      work.rounded.push_back(describe(dot.getLoc()));
    work.arithmetic = !work.rounded.empty() ? "i16" : isFloat(dtypeOf(dot)) ? "f32" : "i8";
    work.flops = work.flops + 2 * countRuns(dot.getBody().front().getTerminator());
  });
  kernel->walk([&](MapOp op) { name(op); });
  name(kernel);

  llvm::MapVector<mlir::Value, Dim> touched;
  if (fillsMemory(kernel))
    touched[result] = product(work.shape);
  kernel->walk([&](mlir::Operation *op) {
    if (!isa<LoadOp, WriteOp>(op))
      return;
    mlir::Value tensor = isa<LoadOp>(op) ? op->getOperand(0) : result;
    if (!isa<GroupOp>(tensor.getParentRegion()->getParentOp()))
      touched[tensor] = touched[tensor] + countRuns(op);
  });
  for (auto [tensor, count] : touched)
    work.bytes =
        work.bytes + min(count * bytesOf(dtypeOf(tensor)), withoutSpare(sizeInBytes(tensor)));
  return work;
}

} // namespace

std::vector<Work> listWork(mlir::func::FuncOp function, const Target &target) {
  std::vector<Work> list;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto kernel = dyn_cast<Kernel>(op);
    if (!kernel)
      continue;
    try {
      list.push_back(workOf(kernel, target));
    } catch (const DimOverflow &) {
      list.push_back({kernel.getFamily()});
    }
  }
  return list;
}

} // namespace tenon::cpu
