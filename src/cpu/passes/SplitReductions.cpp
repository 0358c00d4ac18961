#include "core/builder/Builder.h"
#include "cpu/passes/Estimate.h"
#include "cpu/passes/Passes.h"
#include "interpreter/Interpreter.h"
#include "transforms/Traversal.h"

namespace tenon::cpu {

/// A shorter row would spend its time combining lanes.
static constexpr double shortestRow = 128;

void splitReductions(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto reduction = dyn_cast<ReduceOp>(op);
    // Halves would be rounded in between.
    if (!reduction || isHalf(dtypeOf(reduction)) ||
        estimateCount(shapeOf(reduction)) >= fewestRows ||
        estimateCount(shapeOf(reduction.getInput())) <= largestSerialKernel)
      continue;
    Axes outer(reduction.getAxes());
    llvm::sort(outer);
    Axes inner;
    for (double row = 1; row < shortestRow && outer.size() > 1;) {
      inner.insert(inner.begin(), outer.pop_back_val());
      row *= estimate(shapeOf(reduction.getInput())[inner.front()]);
    }
    if (inner.empty())
      continue;
    builder.moveBefore(op);
    Function combine = reduction.getFunction();
    builder.replace(op,
                    reduce(combine, reduce(combine, tensorOf(reduction.getInput()), inner), outer));
  }
}

} // namespace tenon::cpu
