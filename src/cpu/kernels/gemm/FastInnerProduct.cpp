#include "cpu/kernels/gemm/FastInnerProduct.h"

#include "cpu/codegen/Instructions.h"

namespace tenon::cpu {

Val addCouple(Val sums, ArrayRef<Val> left, ArrayRef<Val> right) {
  Code &code = sums.code();
  auto *halves = llvm::FixedVectorType::get(code.getInt16Ty(), 2 * sums.lanes());
  auto add = [&](Val a, Val b) {
    return code.val(code.CreateAdd(code.CreateBitCast(a, halves), code.CreateBitCast(b, halves)));
  };
  Val first = add(left[0], right[1]), second = add(left[1], right[0]);
  return addInt16Dot(sums, first, second);
}

Val addRowExcess(Val sums, Val words) {
  int lanes = static_cast<int>(words.lanes());
  auto partners = llvm::map_to_vector(
      llvm::seq(lanes), [&](int lane) { return startsCouple(lane) ? lane + 1 : lanes; });
  Code &code = sums.code();
  return addInt16Dot(sums, words,
                     code.val(code.CreateShuffleVector(words, words.like(0), partners)));
}

Val addColumnExcess(Val sums, ArrayRef<Val> lines) {
  for (int64_t word : llvm::seq(std::ssize(lines)))
    if (startsCouple(word))
      sums = addInt16Dot(sums, lines[word], lines[word + 1]);
  return sums;
}

} // namespace tenon::cpu
