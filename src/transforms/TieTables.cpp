#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace tenon {

static bool isMatrix(mlir::Value value) {
  return shapeOf(value).size() == 2 && accumulatorOf(dtypeOf(value)) == DType::F32 &&
         storedConstantOf(value);
}

/// Exporters write the second use as a transpose or as a copy, so the values decide.
static bool isTransposeOf(mlir::Value weight, mlir::Value table) {
  if (dtypeOf(weight) != dtypeOf(table) ||
      !llvm::equal(shapeOf(weight), llvm::reverse(shapeOf(table))))
    return false;
  Array wanted = arrays::transpose(evaluateWeight(table), {1, 0});
  Array given = evaluateWeight(weight);
  return StringRef(wanted.data(), wanted.bytes()) == StringRef(given.data(), given.bytes());
}

void tieTables(mlir::func::FuncOp function) {
  llvm::MapVector<mlir::Value, SmallVector<GatherOp>> lookups;
  llvm::SetVector<mlir::Value> weights;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (auto lookup = dyn_cast<GatherOp>(op);
        lookup && lookup.getAxis() == 0 && isMatrix(lookup.getInput()))
      lookups[lookup.getInput()].push_back(lookup);
    if (auto product = dyn_cast<MatmulOp>(op); product && isMatrix(product.getRight()))
      weights.insert(product.getRight());
  }

  Builder builder(function, evaluateOp);
  for (auto &[table, ops] : lookups) {
    const auto *found =
        llvm::find_if(weights, [&](mlir::Value weight) { return isTransposeOf(weight, table); });
    if (found == weights.end())
      continue;
    mlir::Value weight = *found;
    // The weight and its reshapes go where the lookups can see them.
    for (mlir::Operation *op = weight.getDefiningOp(); op;
         op = op->getNumOperands() > 0 ? op->getOperand(0).getDefiningOp() : nullptr)
      op->moveBefore(&function.front(), function.front().begin());
    for (GatherOp op : ops) {
      builder.moveBefore(op);
      builder.replace(op, moveAxis(gather(tensorOf(weight), tensorOf(op.getIndices()), 1), 0, -1));
    }
  }
  removeDeadOps(function);
}

} // namespace tenon
