#include "core/builder/Builder.h"
#include "fusion/Passes.h"
#include "interpreter/Interpreter.h"
#include "transforms/Traversal.h"

namespace tenon {

void splitReductions(mlir::func::FuncOp function, const PassContext &context) {
  const CostModel &cost = context.cost;
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto reduction = dyn_cast<ReduceOp>(op);
    // Halves would be rounded in between.
    if (!reduction || isHalf(dtypeOf(reduction)) || cost.feedsThreads(shapeOf(reduction)) ||
        !cost.needsThreads(shapeOf(reduction.getInput())))
      continue;
    Axes outer(reduction.getAxes());
    llvm::sort(outer);
    Axes inner;
    for (Dims row; !cost.fillsLanes(row) && outer.size() > 1;) {
      inner.insert(inner.begin(), outer.pop_back_val());
      row.push_back(shapeOf(reduction.getInput())[inner.front()]);
    }
    if (inner.empty())
      continue;
    builder.moveBefore(op);
    Function combine = reduction.getFunction();
    builder.replace(op,
                    reduce(combine, reduce(combine, tensorOf(reduction.getInput()), inner), outer));
  }
}

} // namespace tenon
