#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

namespace tenon {

/// A smaller weight stays in the cache from call to call.
static constexpr int64_t smallestNarrowed = 1 << 12;

static bool widensCheaply(mlir::OpOperand &use) {
  if (isa<MatmulOp>(use.getOwner()))
    return use.getOperandNumber() == 1;
  if (auto part = dyn_cast<SliceOp>(use.getOwner()))
    return selectionOf(part) && llvm::all_of(part->getUses(), [](mlir::OpOperand &inner) {
             return isa<MatmulOp>(inner.getOwner()) && widensCheaply(inner);
           });
  return isa<GatherOp>(use.getOwner());
}

void narrowWeights(mlir::func::FuncOp function) {
  SmallVector<std::pair<mlir::Value, DType>> chosen;
  for (mlir::Operation *op : tensorOpsOf(function))
    for (mlir::Value weight : tensorsIn(op->getResults()))
      if (dtypeOf(weight) == DType::F32 && isStoredWeight(weight) && !weight.use_empty() &&
          product(shapeOf(weight)).offset() > smallestNarrowed &&
          llvm::all_of(weight.getUses(), widensCheaply))
        if (std::optional<DType> half = exactHalfTypeOf(weight))
          chosen.emplace_back(weight, *half);

  Builder builder(function, evaluateOp);
  for (auto [weight, half] : chosen) {
    auto users = llvm::to_vector(weight.getUsers());
    builder.moveBefore(weight.getDefiningOp()->getNextNode());
    Tensor narrow = convert(tensorOf(weight), half);
    for (mlir::Operation *user : users) {
      builder.moveBefore(user);
      if (auto lookup = dyn_cast<GatherOp>(user))
        builder.replace(
            lookup,
            convert(gather(narrow, tensorOf(lookup.getIndices()), lookup.getAxis()), DType::F32));
      else
        user->setOperand(isa<MatmulOp>(user) ? 1 : 0, valueOf(convert(narrow, DType::F32)));
    }
  }
}

} // namespace tenon
