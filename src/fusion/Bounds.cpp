#include "fusion/Bounds.h"

#include "interpreter/Interpreter.h"

#include <cmath>

namespace tenon {

static Interval boundsOf(const Array &bytes) {
  int8_t least = 0, greatest = 0;
  for (int8_t byte : ArrayRef(reinterpret_cast<const int8_t *>(bytes.data()), bytes.bytes())) {
    least = std::min(least, byte);
    greatest = std::max(greatest, byte);
  }
  return {least, greatest};
}

/// Visits the constants whose elements `value` has, and returns false if it may have any others.
static bool forEachSource(mlir::Value value, function_ref<void(const Array &)> visit) {
  SmallVector<mlir::Value> pending = {value};
  DenseSet<mlir::Value> seen;
  while (!pending.empty()) {
    mlir::Value next = pending.pop_back_val();
    if (!seen.insert(next).second)
      continue;
    mlir::Operation *op = next.getDefiningOp();
    if (std::optional<Array> elements = constantOf(next))
      visit(*elements);
    else if (has<traits::MovesData>(op) || isa_and_nonnull<LoadOp>(op))
      llvm::append_range(pending, tensorsIn(op->getOperands()));
    else if (isa_and_nonnull<PrecomputeOp, GenerateOp, AssembleOp, IfOp>(op))
      for (mlir::Region &region : op->getRegions())
        pending.push_back(yieldedBy(region)[cast<mlir::OpResult>(next).getResultNumber()]);
    else
      return false;
  }
  return true;
}

Interval boundsOfBytes(mlir::Value value) {
  Interval bounds = Interval::of(0);
  auto join = [&](const Array &bytes) { bounds = bounds.join(boundsOf(bytes)); };
  return forEachSource(value, join) ? bounds : Interval{INT8_MIN, INT8_MAX};
}

bool isFiniteConstant(mlir::Value value) {
  mlir::Operation *stored = storedConstantOf(value);
  if (!stored)
    return false;
  bool isFinite = true;
  auto check = [&](const Array &floats) {
    for (int64_t index : llvm::seq(floats.count()))
      isFinite &= std::isfinite(floats.get<float>(index));
  };
  if (!forEachSource(value, check))
    check(evaluateOp(stored, {}));
  return isFinite;
}

} // namespace tenon
