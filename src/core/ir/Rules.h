/// How a verifier says what an op needs.

#pragma once

#include "core/ir/Ops.h"

namespace tenon {

struct Rule {
  bool holds;
  const char *needs;
};

/// Reports the first of `rules` that does not hold.
inline mlir::LogicalResult need(mlir::Operation *op, std::initializer_list<Rule> rules) {
  for (const Rule &rule : rules)
    if (!rule.holds)
      return op->emitOpError("needs ") << rule.needs;
  return mlir::success();
}

/// The block takes `tensors` tensors and `symbols` symbols, and ends in a `Terminator`.
template <typename Terminator = YieldOp>
Rule hasBlock(mlir::Region &region, size_t tensors, size_t symbols) {
  mlir::ValueRange arguments = region.getArguments();
  return {arguments.size() == tensors + symbols && tokensIn(arguments).size() == symbols &&
              llvm::all_of(tensorsIn(arguments).getTypes(), llvm::IsaPred<TensorType>) &&
              !region.front().empty() && isa<Terminator>(region.front().back()),
          "a block with the right arguments and terminator"};
}

} // namespace tenon
