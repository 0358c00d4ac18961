#include "core/builder/Builder.h"
#include "cpu/passes/Ownership.h"
#include "cpu/passes/Passes.h"
#include "transforms/Traversal.h"

namespace tenon::cpu {
namespace {

/// The value of which `value` is a reshape.
mlir::Value unshaped(mlir::Value value) {
  while (isa_and_nonnull<ReshapeOp, RefineOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether nothing reads `value`, under any shape, once the op of `last` has begun.
bool diesAt(mlir::Value value, mlir::OpOperand &last) {
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand &use) {
    if (&use == &last)
      return true;
    if (isa<ReshapeOp, RefineOp>(use.getOwner()))
      return diesAt(use.getOwner()->getResult(0), last);
    return last.getOwner()
        ->getBlock()
        ->findAncestorOpInBlock(*use.getOwner())
        ->isBeforeInBlock(last.getOwner());
  });
}

/// Whether the op of `use` can take over the memory of its operand.
bool canTake(mlir::OpOperand &use, DenseSet<mlir::Value> &taken) {
  mlir::Operation *op = use.getOwner();
  mlir::Value storage = storageOf(use.get());
  if (storage.getParentBlock() != op->getBlock())
    return false;
  auto carried = dyn_cast<mlir::BlockArgument>(storage);
  bool staysCarried =
      carried && isa<WhileOp>(op->getParentOp()) &&
      (isa<UpdateOp>(op) || (isa<YieldOp>(op) && carried.getArgNumber() == use.getOperandNumber()));
  if (!fillsMemory(storage.getDefiningOp()) && !staysCarried)
    return false;
  mlir::Value contents = unshaped(use.get());
  return (!isa<UpdateOp, WhileOp>(op) || diesAt(contents, use)) && taken.insert(contents).second;
}

} // namespace

void insertCopies(mlir::func::FuncOp function) {
  Builder builder(function, nullptr);
  DenseSet<mlir::Value> taken;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (!isa<UpdateOp, WhileOp, YieldOp, mlir::func::ReturnOp>(op))
      continue;
    for (mlir::OpOperand &use :
         op->getOpOperands().take_front(tensorsIn(op->getOperands()).size())) {
      if (canTake(use, taken))
        continue;
      builder.moveBefore(op);
      mlir::Value original = use.get();
      Dim count = product(shapeOf(original));
      Tensor flat = reshape(tensorOf(original), count);
      Tensor copy = generateUnchecked(count, [&](Index index) { return flat.at(index); });
      use.set(valueOf(builder.refine(reshape(copy, shapeOf(original)), shapeOf(original))));
    }
  }
}

} // namespace tenon::cpu
