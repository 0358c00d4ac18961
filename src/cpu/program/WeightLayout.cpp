#include "cpu/program/WeightLayout.h"

#include "cpu/program/MemoryPlan.h"
#include "interpreter/Interpreter.h"
#include "tenon/abi.h"

namespace tenon::cpu {

int64_t WeightLayout::offsetOf(mlir::Value constant) {
  mlir::Operation *op = constant.getDefiningOp();
  // Several ops may name the same weight.
  auto weight = dyn_cast<WeightOp>(op);
  const void *identity = weight ? weight.getPositionAttr().getAsOpaquePointer() : op;
  return offsetOf(
      {sizeInBytes(constant).offset(), [op] { return evaluateOp(op, {}); }, identity, 0});
}

int64_t WeightLayout::offsetOf(const DerivedWeight &weight) {
  auto [entry, isNew] = offsets.try_emplace({weight.source, weight.form},
                                            llvm::alignTo(artifact.weightBytes, TENON_ALIGNMENT));
  if (isNew) {
    artifact.weights.push_back({entry->second, weight.compute});
    artifact.weightBytes = entry->second + weight.bytes;
  }
  return entry->second;
}

} // namespace tenon::cpu
