#include "exporters/tosa/preparation/Guards.h"

#include "exporters/whole/Lanes.h"
#include "exporters/whole/Rewriting.h"

namespace tenon::tosa {

bool showsFailure(mlir::Value result) {
  return isFloat(dtypeOf(result)) && !exporters::hasNoElements(shapeOf(result));
}

void Guards::test(mlir::func::FuncOp function) {
  if (llvm::any_of(yieldedBy(function.getBody()), showsFailure))
    allHold = test(function.front(), {});
}

Tensor Guards::test(mlir::Block &block, Bindings bindings) {
  Tensors tests = truths.lookup(&block);
  SmallVector<Condition> required = conditions.lookup(&block);
  for (mlir::Operation &op : llvm::make_early_inc_range(block)) {
    if (auto bind = dyn_cast<BindOp>(op))
      bindings.push_back(bind);
    else if (auto requirement = dyn_cast<RequireOp>(op); requirement && !requirement.isOnInputs())
      required.push_back(requirement.getCondition());
    else if (auto branch = dyn_cast<IfOp>(op))
      if (Tensor inner = test(branch, bindings))
        tests.push_back(inner);
  }

  // A symbol stands for its tensor here, since as a dim it would take its assumed value.
  builder.moveBefore(block.getTerminator());
  exporters::Lanes values({}, {});
  for (BindOp bind : bindings)
    values.define(symbolOf(bind), tensorOf(bind.getInput()));
  for (Condition condition : required)
    if (!values.isUniform(condition.indicator()))
      tests.push_back(values.evaluate(condition.indicator()) > 0);

  Tensor all;
  for (Tensor truth : tests)
    all = all ? map(Function::And, {all, truth}) : truth;
  return all;
}

/// The test becomes the first result of the branch.
Tensor Guards::test(IfOp op, const Bindings &bindings) {
  Tensors tests = {test(op.getThen().front(), bindings), test(op.getOtherwise().front(), bindings)};
  if (!tests[0] && !tests[1])
    return {};
  mlir::OperationState state(op.getLoc(), op->getName(), op->getOperands(),
                             builder.type({}, DType::Bool), op->getAttrs());
  state.addTypes(op.getResultTypes());
  for (auto [region, truth] : llvm::zip_equal(op->getRegions(), tests)) {
    mlir::Operation *yield = region.front().getTerminator();
    builder.moveBefore(yield);
    yield->insertOperands(0, valueOf(truth ? truth : scalar(1, DType::Bool)));
    state.addRegion()->takeBody(region);
  }
  builder.moveBefore(op);
  mlir::Operation *wider = builder.ops().create(state);
  op->replaceAllUsesWith(wider->getResults().drop_front());
  op.erase();
  for (mlir::Value token : tokensIn(wider->getResults()))
    builder.define(token);
  return tensorOf(wider->getResult(0));
}

void Guards::apply(mlir::func::FuncOp function) const {
  mlir::Operation *end = function.front().getTerminator();
  for (mlir::OpOperand &use : end->getOpOperands())
    if (allHold && isa<TensorType>(use.get().getType()) && showsFailure(use.get())) {
      builder.moveBefore(end);
      builder.setLocation(use.get().getLoc());
      Tensor result = tensorOf(use.get());
      use.set(valueOf(where(allHold, result, scalar(NAN, result.dtype()))));
    }
}

} // namespace tenon::tosa
