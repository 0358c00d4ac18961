#include "cpu/program/CheckedDims.h"

namespace tenon::cpu {

Val CheckedDims::emit(Dim dim) {
  if (Val value = known.lookup(dim))
    return value;
  Val value = DimEmitter::emit(dim);
  known.insert(dim, value);
  return value;
}

Val CheckedDims::valueOfSymbol(Dim symbol) {
  fail<InternalError>("the symbol {0} is used before it is defined", symbol);
}

Val CheckedDims::combine(llvm::Instruction::BinaryOps op, Val a, Val b, Dim whole) {
  // If the whole fits, parts that wrap do no harm.
  if (Interval values = facts.range(whole); values.low >= INT64_MIN && values.high <= INT64_MAX)
    return DimEmitter::combine(op, a, b, whole);
  return op == llvm::Instruction::Add ? add(a, b)
                                      : checked(llvm::Intrinsic::smul_with_overflow, a, b);
}

Val CheckedDims::checked(llvm::Intrinsic::ID id, Val a, Val b) {
  llvm::Value *pair = code.CreateBinaryIntrinsic(id, a, b);
  Val result = code.val(code.CreateExtractValue(pair, 0));
  onOverflow(code.val(code.CreateExtractValue(pair, 1)));
  return result;
}

} // namespace tenon::cpu
