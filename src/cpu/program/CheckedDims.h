#pragma once

#include "cpu/codegen/DimEmitter.h"

#include "llvm/ADT/ScopedHashTable.h"

namespace tenon::cpu {

/// The dims of a program's entry: each is computed once, with a check for overflow. Kernels compute
/// only with sizes of memory that exists, and so need no checks of their own.
class CheckedDims final : public DimEmitter {
  /// An opcode, whether it is checked, and its operands.
  using Step = std::tuple<unsigned, unsigned, llvm::Value *, llvm::Value *>;
  struct Scope {
    llvm::ScopedHashTableScope<Dim, Val> dims;
    llvm::ScopedHashTableScope<Step, Val> steps;
  };

public:
  /// `facts` must hold before any requirement is checked. `onOverflow` gets a condition.
  CheckedDims(Code &code, const Facts &facts, std::function<void(Val)> onOverflow)
      : DimEmitter(code, facts), onOverflow(std::move(onOverflow)), outermost(enterScope()) {}

  void define(Dim symbol, Val value) { known.insert(symbol, value); }
  bool isDefined(Dim symbol) const { return known.count(symbol) != 0; }
  Val emit(Dim dim) override;
  Val add(Val a, Val b) { return checked(llvm::Intrinsic::sadd_with_overflow, a, b); }

  /// What is computed in a branch or a loop is forgotten with the returned object.
  Scope enterScope() { return {{known}, {steps}}; }

private:
  Val valueOfSymbol(Dim symbol) override;
  Val combine(llvm::Instruction::BinaryOps op, Val a, Val b, Dim whole) override;
  bool fits(Dim dim) const;
  /// Whether its terms may overflow where it does not, as in `(a - b)^2` multiplied out.
  bool mayCancel(Dim dim) const;
  Val emitCancellingSum(Dim sum);
  Val checked(llvm::Intrinsic::ID id, Val a, Val b);

  std::function<void(Val)> onOverflow;
  llvm::ScopedHashTable<Dim, Val> known;
  /// Sums that start with the same terms share those additions.
  llvm::ScopedHashTable<Step, Val> steps;
  Scope outermost;
  mutable DenseMap<Dim, bool> fitting;
};

} // namespace tenon::cpu
