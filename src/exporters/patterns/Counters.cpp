#include "exporters/patterns/Counters.h"

#include "core/builder/Builder.h"
#include "exporters/patterns/Scopes.h"

namespace tenon::exporters {

using mlir::Value;
using mlir::ValueRange;

bool isInvariant(WhileOp op, size_t position) {
  Value next = yieldedBy(op.getBody())[position];
  return next == op.getInitial()[position] || next == op.getBody().getArgument(position);
}

static MapOp mapOf(Function function, Value value) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFunction() == function ? map : MapOp();
}

std::optional<Counter> matchCounter(WhileOp op) {
  auto isTrue = [&](Value value) {
    auto argument = dyn_cast<mlir::BlockArgument>(value);
    if (argument && argument.getOwner()->getParentOp() == op &&
        isInvariant(op, argument.getArgNumber()))
      value = op.getInitial()[argument.getArgNumber()];
    return tensorOf(value).uniformValue() == 1;
  };
  ValueRange next = yieldedBy(op.getBody());
  Value goesOn = next.front();
  if (MapOp both = mapOf(Function::And, goesOn); both && isTrue(both.getOperand(0)))
    goesOn = both.getOperand(1);
  MapOp test = mapOf(Function::Less, goesOn);
  MapOp step = test ? mapOf(Function::Add, test.getOperand(0)) : MapOp();
  if (!step || dtypeOf(step) != DType::I64 || tensorOf(step.getOperand(1)).uniformValue() != 1)
    return std::nullopt;
  std::optional<Dims> limit = tensorOf(test.getOperand(1)).carried();
  for (size_t position : llvm::seq(next.size()))
    if (limit && isDefinedOutside(limit->front(), op) && next[position] == step &&
        step.getOperand(0) == op.getBody().getArgument(position) &&
        tensorOf(op.getInitial()[position]).uniformValue() == 0)
      return Counter{position, limit->front()};
  return std::nullopt;
}

} // namespace tenon::exporters
