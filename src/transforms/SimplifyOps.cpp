#include "transforms/MergeRepeats.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

#include "mlir/IR/Iterators.h"

namespace tenon {

static bool changesNothing(mlir::Operation *op) {
  if (!has<traits::View>(op) || isa<TransposeOp>(op) ||
      op->getOperand(0).getType() != op->getResult(0).getType())
    return false;
  auto slice = dyn_cast<SliceOp>(op);
  return !slice || (llvm::all_of(slice.getStarts(), [](Dim start) { return start == 0; }) &&
                    llvm::all_of(slice.getSteps(), [](Dim step) { return step == 1; }));
}

void removeDeadOps(mlir::func::FuncOp function) {
  // The walk of a region takes its own ops forwards, which would leave chains of dead ones.
  function->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (op != function && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

void simplifyOps(mlir::func::FuncOp function) {
  for (mlir::Operation *op : tensorOpsOf(function))
    if (changesNothing(op))
      op->getResult(0).replaceAllUsesWith(op->getOperand(0));
  removeDeadOps(function);
  mergeRepeats(function);
}

} // namespace tenon
