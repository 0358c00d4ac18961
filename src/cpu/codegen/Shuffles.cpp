#include "cpu/codegen/Shuffles.h"

namespace tenon::cpu {

Sizes windowsOver(ArrayRef<int64_t> offsets, int64_t lanes) {
  Sizes sorted(offsets);
  llvm::sort(sorted);
  Sizes starts = {sorted.front()};
  for (int64_t offset : sorted)
    if (offset >= starts.back() + lanes)
      starts.push_back(std::min(offset, sorted.back() - lanes + 1));
  return starts;
}

/// Up to a vector's elements. A short window takes no mask where it has the size of a register.
static Val loadWindow(llvm::FixedVectorType *type, Val pointer, int64_t length) {
  Code &code = pointer.code();
  auto lanes = static_cast<int>(type->getNumElements());
  if (length >= lanes)
    return code.load(type, pointer);
  if (!llvm::isPowerOf2_64(length))
    return code.val(
        code.CreateMaskedLoad(type, pointer, llvm::Align(1), code.laneNumbers(lanes) < length));
  Val part = code.load(llvm::FixedVectorType::get(type->getElementType(), length), pointer);
  auto order = llvm::map_to_vector(
      llvm::seq(lanes), [&](int lane) { return lane < length ? lane : llvm::PoisonMaskElem; });
  return code.val(code.CreateShuffleVector(part, order));
}

Val loadShuffled(llvm::FixedVectorType *type, Val pointer, ArrayRef<int64_t> offsets) {
  Code &code = pointer.code();
  auto lanes = static_cast<int>(type->getNumElements());
  int64_t end = *llvm::max_element(offsets) + 1;
  llvm::Value *result = llvm::Constant::getNullValue(type);
  for (int64_t start : windowsOver(offsets, lanes)) {
    auto order = llvm::to_vector(llvm::seq(lanes));
    for (auto [lane, offset] : llvm::zip(order, offsets))
      if (offset >= start && offset < start + lanes)
        lane = lanes + static_cast<int>(offset - start);
    Val first = code.at(pointer, type->getElementType(), code.word(start));
    result = code.CreateShuffleVector(result, loadWindow(type, first, end - start), order);
  }
  return code.val(result);
}

static Val loadEach(Code &code, llvm::FixedVectorType *type, function_ref<Val(int64_t)> pointerOf) {
  llvm::Value *result = llvm::PoisonValue::get(type);
  for (int64_t lane : llvm::seq(type->getNumElements()))
    result =
        code.CreateInsertElement(result, code.load(type->getElementType(), pointerOf(lane)), lane);
  return code.val(result);
}

Val loadStrided(llvm::FixedVectorType *type, Val pointer, Val stride) {
  Code &code = pointer.code();
  return loadEach(code, type, [&](int64_t) {
    return std::exchange(pointer, code.at(pointer, type->getElementType(), stride));
  });
}

Val loadScattered(llvm::FixedVectorType *type, Val pointers, Val mask) {
  Code &code = pointers.code();
  if (mask) {
    Val zero = code.stackArray(type->getElementType(), 1);
    code.store(code.val(llvm::Constant::getNullValue(type->getElementType())), zero);
    pointers = select(mask, pointers, zero);
  }
  // Loading a pointer from memory takes less time than moving it out of a vector register. Only a
  // volatile store keeps LLVM from doing the latter.
  Val list = code.stackArray(code.getPtrTy(), type->getNumElements());
  code.CreateAlignedStore(pointers.spread(type->getNumElements()), list, llvm::Align(8),
                          /*isVolatile=*/true);
  return loadEach(code, type, [&](int64_t lane) {
    return code.load(code.getPtrTy(), code.at(list, code.getPtrTy(), code.word(lane)));
  });
}

} // namespace tenon::cpu
