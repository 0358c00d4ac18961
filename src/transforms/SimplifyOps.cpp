#include "core/builder/Builder.h"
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

/// The parts of `whole`, with those of each concatenation that only it reads in that one's place.
/// Adds those concatenations to `inner`.
static SmallVector<mlir::Value> leavesOf(ConcatOp whole, DenseSet<mlir::Operation *> &inner) {
  SmallVector<mlir::Value> leaves, pending(llvm::reverse(whole.getParts()));
  while (!pending.empty()) {
    mlir::Value part = pending.pop_back_val();
    auto joint = part.getDefiningOp<ConcatOp>();
    if (joint && part.hasOneUse() && joint.getAxis() == whole.getAxis() &&
        joint->getBlock() == whole->getBlock()) {
      inner.insert(joint);
      llvm::append_range(pending, llvm::reverse(joint.getParts()));
    } else {
      leaves.push_back(part);
    }
  }
  return leaves;
}

/// A long chain of appends would copy its first part once for each. Fusion handles a short one.
static void flattenConcats(mlir::func::FuncOp function) {
  constexpr size_t longestShortChain = 16;
  Builder builder(function, nullptr);
  DenseSet<mlir::Operation *> inner;
  SmallVector<mlir::Operation *> ops = tensorOpsOf(function);
  for (mlir::Operation *op : llvm::reverse(ops)) {
    if (!isa<ConcatOp>(op) || inner.contains(op))
      continue;
    if (auto leaves = leavesOf(cast<ConcatOp>(op), inner); leaves.size() > longestShortChain) {
      op->setOperands(leaves);
      builder.linkSymbols(op);
    }
  }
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
  flattenConcats(function);
  removeDeadOps(function);
  mergeRepeats(function);
}

} // namespace tenon
