#include "exporters/patterns/Scans.h"

#include "core/builder/Builder.h"

namespace tenon::exporters {

using mlir::Value;

std::optional<Scan> matchScan(UpdateOp op, const Facts &facts) {
  mlir::Block &body = op.getBody().front();
  auto write = cast<WriteOp>(body.back());
  auto step = write.getValue().getDefiningOp<MapOp>();
  ArrayRef<Dim> shape = shapeOf(op);
  if (!step || !isReduction(step.getFunction()) || op.getSteps().size() != shape.size() ||
      !body.getOps<RequireOp>().empty())
    return std::nullopt;
  auto reads = [&](Value value, ArrayRef<Dim> index) {
    auto load = value.getDefiningOp<LoadOp>();
    return load && load.getInput() == body.getArgument(0) &&
           facts.simplify(load.getIndex()) == index;
  };
  Dims here = facts.simplify(symbolsIn(body.getArguments()));
  for (size_t axis : llvm::seq(shape.size())) {
    Dims next = here;
    Dims steps(shape);
    next[axis] = next[axis] + 1;
    steps[axis] = max(steps[axis] - 1, 0);
    if (facts.simplify(write.getIndex()) == next && reads(step.getInputs()[0], here) &&
        reads(step.getInputs()[1], next) && facts.simplify(op.getSteps()) == facts.simplify(steps))
      return Scan{step.getFunction(), axis};
  }
  return std::nullopt;
}

Tensor termsOf(UpdateOp op) {
  auto isNarrow = [](Value value) {
    return isFloat(dtypeOf(value)) && dtypeOf(value) != DType::F64;
  };
  auto converts = [](mlir::Operation *other) {
    return isa_and_nonnull<MapOp>(other) && cast<MapOp>(other).getFunction() == Function::Convert;
  };
  auto narrows = [&](mlir::Operation *user) {
    return converts(user) && isNarrow(user->getResult(0));
  };
  mlir::Operation *source = op.getTarget().getDefiningOp();
  if (converts(source) && isNarrow(source->getOperand(0)) &&
      llvm::all_of(op->getUsers(), narrows) && dtypeOf(op) == DType::F64)
    return convert(tensorOf(source->getOperand(0)), DType::F32);
  return tensorOf(op.getTarget());
}

} // namespace tenon::exporters
