#include "fusion/AssembleConcats.h"

#include "core/builder/Builder.h"
#include "fusion/Body.h"
#include "transforms/Traversal.h"

namespace tenon {

void assembleConcats(mlir::func::FuncOp function) {
  Builder builder(function, nullptr);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto joint = dyn_cast<ConcatOp>(op);
    if (!joint)
      continue;
    builder.moveBefore(op);
    SmallVector<mlir::Operation *> ops;
    for (mlir::OpOperand &use : op->getOpOperands().take_front(joint.getParts().size())) {
      mlir::Value part = use.get();
      if (!part.getDefiningOp<GenerateOp>() || !part.hasOneUse() ||
          part.getParentBlock() != op->getBlock())
        use.set(valueOf(generateUnchecked(shapeOf(part),
                                          [&](Index index) { return tensorOf(part).at(index); })));
      ops.push_back(use.get().getDefiningOp());
    }
    ops.push_back(op);
    enclose(AssembleOp::getOperationName(), ops);
  }
}

} // namespace tenon
