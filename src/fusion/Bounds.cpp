#include "fusion/Bounds.h"

namespace tenon {

static Interval boundsOf(const Array &bytes) {
  int8_t least = 0, greatest = 0;
  for (int8_t byte : ArrayRef(reinterpret_cast<const int8_t *>(bytes.data()), bytes.bytes())) {
    least = std::min(least, byte);
    greatest = std::max(greatest, byte);
  }
  return {least, greatest};
}

Interval boundsOfBytes(mlir::Value value) {
  Interval bounds = Interval::of(0);
  SmallVector<mlir::Value> pending = {value};
  DenseSet<mlir::Value> seen;
  while (!pending.empty()) {
    mlir::Value next = pending.pop_back_val();
    if (!seen.insert(next).second)
      continue;
    mlir::Operation *op = next.getDefiningOp();
    if (std::optional<Array> bytes = constantOf(next))
      bounds = bounds.join(boundsOf(*bytes));
    else if (has<traits::MovesData>(op) || isa_and_nonnull<LoadOp>(op))
      llvm::append_range(pending, tensorsIn(op->getOperands()));
    else if (isa_and_nonnull<PrecomputeOp, GenerateOp, AssembleOp, IfOp>(op))
      for (mlir::Region &region : op->getRegions())
        pending.push_back(yieldedBy(region)[cast<mlir::OpResult>(next).getResultNumber()]);
    else
      return {INT8_MIN, INT8_MAX};
  }
  return bounds;
}

} // namespace tenon
