#include "cpu/program/WeightLayout.h"

#include "cpu/program/MemoryPlan.h"
#include "interpreter/Interpreter.h"
#include "tenon/abi.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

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
  auto [entry, isNew] = offsets.try_emplace({weight.source, weight.form});
  if (isNew)
    entry->second = store(weight);
  return entry->second;
}

int64_t WeightLayout::store(const DerivedWeight &weight) {
  auto offset = static_cast<int64_t>(llvm::alignTo(artifact.weightBytes, TENON_ALIGNMENT));
  if (comparesContents) {
    Array value = weight.compute();
    auto [low, high] =
        llvm::xxh3_128bits(llvm::arrayRefFromStringRef(StringRef(value.data(), value.bytes())));
    if (auto [equal, isNew] = offsetsByHash.try_emplace({low + weight.bytes, high}, offset); !isNew)
      return equal->second;
  }
  artifact.weights.push_back({offset, weight.compute});
  artifact.weightBytes = offset + weight.bytes;
  return offset;
}

} // namespace tenon::cpu
