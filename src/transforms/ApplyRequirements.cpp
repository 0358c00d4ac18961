#include "core/builder/Builder.h"
#include "transforms/Passes.h"

namespace tenon {

void applyRequirements(mlir::func::FuncOp function) {
  mlir::Block &entry = function.front();
  SmallVector<RequireOp> onInputs;
  llvm::copy_if(entry.getOps<RequireOp>(), std::back_inserter(onInputs),
                [](RequireOp op) { return op.isOnInputs(); });
  // Each was stated with the facts of those before it, so they keep their order.
  for (RequireOp op : llvm::reverse(onInputs))
    if (op != &entry.front())
      op->moveBefore(&entry.front());

  Builder builder(function, nullptr);
  const Facts &facts = builder.facts();
  builder.moveBefore(onInputs.empty() ? &entry.front() : onInputs.back()->getNextNode());
  // The arguments keep their types, which are the signature.
  for (mlir::Value argument : function.getArguments())
    if (mlir::Value refined = valueOf(builder.simplifyType(tensorOf(argument)));
        refined != argument)
      argument.replaceAllUsesExcept(refined, refined.getDefiningOp());

  function.getBody().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
    if (auto requirement = dyn_cast<RequireOp>(op)) {
      // A check keeps its expressions: with its own fact, it would prove itself.
      if (!requirement.isOnInputs() && facts.proves(requirement.getCondition()))
        op->erase();
      return mlir::WalkResult::skip();
    }
    mapDims(op, [&](Dim dim) { return facts.simplify(dim); });
    for (mlir::Region &region : op->getRegions())
      for (mlir::Value argument : tensorsIn(region.getArguments()))
        argument.setType(builder.type(facts.simplify(shapeOf(argument)), dtypeOf(argument)));
    builder.linkSymbols(op);
    return mlir::WalkResult::advance();
  });
  function.setType(builder.ops().getFunctionType(function.getArgumentTypes(),
                                                 entry.getTerminator()->getOperandTypes()));
}

} // namespace tenon
