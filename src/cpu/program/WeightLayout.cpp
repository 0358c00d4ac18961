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
  auto [entry, isNew] =
      offsets.try_emplace(identity, llvm::alignTo(artifact.weightBytes, TENON_ALIGNMENT));
  if (isNew) {
    artifact.weights.push_back({entry->second, [op] { return evaluateOp(op, {}); }});
    artifact.weightBytes = entry->second + sizeInBytes(constant).offset();
  }
  return entry->second;
}

} // namespace tenon::cpu
