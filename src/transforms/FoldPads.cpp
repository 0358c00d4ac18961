#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {

static void foldPad(Builder &builder, ConvolutionOp op) {
  mlir::Value input = op.getInput();
  Axes order = llvm::to_vector<4>(llvm::seq(op.getType().getRank()));
  if (auto transposition = input.getDefiningOp<TransposeOp>()) {
    order = Axes(transposition.getPermutation());
    input = transposition.getInput();
  }
  auto padding = input.getDefiningOp<PadOp>();
  if (!padding || tensorOf(padding.getValue()).uniformValue() != 0.0)
    return;

  Dims low(op.getLow());
  for (auto [position, axis] : llvm::enumerate(order)) {
    Dim before = padding.getLow()[axis];
    Dim after = shapeOf(padding)[axis] - shapeOf(padding.getInput())[axis] - before;
    bool isSpatial = position > 0 && position + 1 < order.size();
    // What a pad crops would be read again.
    if (!(isSpatial ? proves(ge(before, 0)) && proves(ge(after, 0)) : before == 0 && after == 0))
      return;
    if (isSpatial)
      low[position - 1] = low[position - 1] + before;
  }
  builder.moveBefore(op);
  op.getInputMutable().assign(valueOf(transpose(tensorOf(padding.getInput()), order)));
  op.setLowAttr(DimsAttr::get(op.getContext(), low));
  builder.linkSymbols(op);
}

void foldPads(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto convolution = dyn_cast<ConvolutionOp>(op))
      foldPad(builder, convolution);
  removeDeadOps(function);
}

} // namespace tenon
