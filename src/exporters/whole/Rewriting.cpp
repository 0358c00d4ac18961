#include "exporters/whole/Rewriting.h"

#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon::exporters {

void rewriteOps(mlir::func::FuncOp function, Evaluator evaluator,
                function_ref<Tensor(mlir::Operation *)> rewrite) {
  Builder builder(function, evaluator);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    builder.moveBefore(op);
    if (op->getNumResults() != 1 || has<traits::ControlFlow>(op) || isa<BindOp>(op))
      continue;
    if (Tensor value = rewrite(op))
      builder.replace(op, value);
  }
  removeDeadOps(function);
}

Tensor byElements(mlir::Operation *op) {
  return generateUnchecked(shapeOf(op->getResult(0)), [&](Index index) {
    return cast<ElementSource>(op).buildElement(index);
  });
}

Tensor zerosOf(ArrayRef<Dim> shape, DType dtype) {
  return broadcastTo(constant(Array::zeros(dtype, {})), shape);
}

} // namespace tenon::exporters
