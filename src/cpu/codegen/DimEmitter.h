#pragma once

#include "cpu/codegen/Code.h"
#include "dim/Facts.h"

namespace tenon::cpu {

/// Emits the values of dims, as words or vectors of words. A division by 0 does not trap.
class DimEmitter {
public:
  DimEmitter(Code &code, const Facts &facts) : code(code), facts(facts) {}
  virtual ~DimEmitter() = default;

  virtual Val emit(Dim dim);
  Vals emitAll(ArrayRef<Dim> dims);
  Val emitTest(Condition condition);

protected:
  virtual Val valueOfSymbol(Dim symbol) = 0;
  /// One addition or multiplication of the sum `whole`.
  virtual Val combine(llvm::Instruction::BinaryOps op, Val a, Val b, Dim whole);

  Code &code;
  const Facts &facts;

private:
  Val emitSum(Dim sum);
  Val emitFloorDiv(Dim a, Dim b);
};

} // namespace tenon::cpu
