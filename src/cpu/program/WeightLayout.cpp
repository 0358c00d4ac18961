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
  auto [entry, isNew] = offsets.try_emplace(identity);
  if (isNew)
    entry->second = add({sizeInBytes(constant).offset(), [op] { return evaluateOp(op, {}); }});
  return entry->second;
}

int64_t WeightLayout::add(const DerivedWeight &weight) {
  auto offset = static_cast<int64_t>(llvm::alignTo(artifact.weightBytes, TENON_ALIGNMENT));
  artifact.weights.push_back({offset, weight.compute});
  artifact.weightBytes = offset + weight.bytes;
  return offset;
}

} // namespace tenon::cpu
