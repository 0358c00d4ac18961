#include "core/builder/Carry.h"

namespace tenon {
namespace {

/// Larger results wait for `tn.precompute`, which holds one in memory at a time.
constexpr int64_t largestFolded = 4096;

bool mentionsSymbols(mlir::Operation *op) {
  bool found = false;
  mapDims(op, [&](Dim dim) {
    found |= !dim.constant();
    return dim;
  });
  return found;
}

std::optional<Array> evaluateConstant(mlir::Operation *op, Evaluator evaluator) {
  SmallVector<Array> operands;
  for (mlir::Value operand : tensorsIn(op->getOperands())) {
    std::optional<Array> array = constantOf(operand);
    if (!array)
      return std::nullopt;
    operands.push_back(*array);
  }
  return evaluator(op, operands);
}

} // namespace

Tensor Builder::fold(mlir::Operation *op) {
  Tensor unfolded = tensorOf(op->getResult(0));
  std::optional<Sizes> sizes = typeOf(op->getResult(0)).getSizes();
  if (!sizes || !evaluator || mentionsSymbols(op))
    return unfolded;

  Tensor folded;
  try {
    int64_t count = countOf(*sizes);
    // Repeats and ranges are cheaper to compute in a kernel than to load.
    if (count > (isa<BroadcastOp, IotaOp>(op) ? largestInline : largestFolded))
      return unfolded;
    if (std::optional<Array> array = evaluateConstant(op, evaluator))
      folded = constant(*array);
    else if (count <= largestInline && isCarriedType(unfolded.dtype()))
      if (std::optional<Dims> dims = carryThrough(op, evaluator))
        folded = tensorOfDims(*dims, *sizes, unfolded.dtype());
  } catch (const Error &) {
    // The op may be dead, or in a branch that is never taken. If it runs, it fails then.
    return unfolded;
  } catch (const InternalError &) {
    // In a branch, a requirement that would have kept a slice in range may have been disproved.
    if (!isNested())
      throw;
  }
  if (!folded)
    return unfolded;
  op->erase();
  return folded;
}

} // namespace tenon
