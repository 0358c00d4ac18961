#include "cpu/program/CheckedDims.h"

namespace tenon::cpu {

Val CheckedDims::emit(Dim dim) {
  if (Val value = known.lookup(dim))
    return value;
  Val value = mayCancel(dim) ? emitCancellingSum(dim) : DimEmitter::emit(dim);
  known.insert(dim, value);
  return value;
}

bool CheckedDims::fits(Dim dim) const {
  // Each step of a sum asks, and the answer takes a pass over its terms.
  auto [entry, isNew] = fitting.try_emplace(dim);
  if (isNew) {
    Interval values = facts.range(dim);
    entry->second = values.low >= INT64_MIN && values.high <= INT64_MAX;
  }
  return entry->second;
}

bool CheckedDims::mayCancel(Dim dim) const {
  auto isProduct = [](const Term &term) { return term.factors.size() > 1; };
  auto isNegative = [](const Term &term) { return term.coefficient < 0; };
  return dim.terms().size() > 1 && llvm::any_of(dim.terms(), isProduct) &&
         llvm::any_of(dim.terms(), isNegative) && !fits(dim);
}

Val CheckedDims::emitCancellingSum(Dim sum) {
  // Arithmetic that wraps is right if the result fits, and is otherwise off by 2^64 or more. An
  // estimate in f64 tells which, while the terms are small enough for its error to be far less.
  constexpr double largestTerms = 0x1p100;
  auto real = [&](Val word) { return code.val(code.CreateSIToFP(word, code.getDoubleTy())); };
  Val total = code.word(sum.offset());
  Val estimate = real(total), magnitude = estimate.like(0);
  for (const Term &term : sum.terms()) {
    Val wrapped = code.word(term.coefficient);
    Val rounded = real(wrapped);
    for (Val factor : emitAll(term.factors)) {
      wrapped = wrapped * factor;
      rounded = rounded * real(factor);
    }
    total = total + wrapped;
    estimate = estimate + rounded;
    magnitude = magnitude + intrinsic(llvm::Intrinsic::fabs, rounded);
  }
  Val error = intrinsic(llvm::Intrinsic::fabs, estimate - real(total));
  onOverflow(~((error < 0x1p63) & (magnitude < largestTerms)));
  return total;
}

Val CheckedDims::valueOfSymbol(Dim symbol) {
  fail<InternalError>("the symbol {0} is used before it is defined", symbol);
}

Val CheckedDims::combine(llvm::Instruction::BinaryOps op, Val a, Val b, Dim whole) {
  // If the whole fits, parts that wrap do no harm.
  bool isChecked = !fits(whole);
  Step step{op, isChecked, a, b};
  if (Val value = steps.lookup(step))
    return value;
  Val value = !isChecked                     ? DimEmitter::combine(op, a, b, whole)
              : op == llvm::Instruction::Add ? add(a, b)
                                             : checked(llvm::Intrinsic::smul_with_overflow, a, b);
  steps.insert(step, value);
  return value;
}

Val CheckedDims::checked(llvm::Intrinsic::ID id, Val a, Val b) {
  llvm::Value *pair = code.CreateBinaryIntrinsic(id, a, b);
  Val result = code.val(code.CreateExtractValue(pair, 0));
  onOverflow(code.val(code.CreateExtractValue(pair, 1)));
  return result;
}

} // namespace tenon::cpu
