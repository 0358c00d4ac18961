#include "exporters/stablehlo/SizeLimit.h"

#include "transforms/Traversal.h"

namespace tenon::stablehlo {

/// Four million steps, or rows, of a loop in which both are dynamic.
static constexpr int leastBits = 22;
/// This leaves room for eight bytes an element, and for sixteen such tensors in one buffer.
static constexpr int64_t mostElements = int64_t{1} << 56;

SizeLimit sizeLimitOf(mlir::func::FuncOp function) {
  SizeLimit limit;
  DenseSet<Dim> counts;
  auto note = [&](mlir::ValueRange values) {
    for (mlir::Value tensor : tensorsIn(values))
      counts.insert(product(shapeOf(tensor)));
  };
  for (mlir::Operation *op : tensorOpsOf(function))
    if (mlir::Operation *owner = op->getParentOp(); has<traits::ControlFlow>(owner)) {
      note(owner->getResults());
      for (mlir::Value operand : op->getOperands())
        if (!owner->isAncestor(operand.getParentBlock()->getParentOp()))
          note(operand);
    }

  auto fits = [&](Dim count) {
    try {
      return evaluate(count, [&](Dim) { return limit.most; }) <= mostElements;
    } catch (const DimOverflow &) {
      return false;
    }
  };
  for (Dim count : counts)
    if (!fits(count))
      limit.symbols.insert_range(count.symbols());
  for (int bits = 30; !llvm::all_of(counts, fits); --bits) {
    if (bits < leastBits)
      return {};
    limit.most = int64_t{1} << bits;
  }
  return limit;
}

} // namespace tenon::stablehlo
