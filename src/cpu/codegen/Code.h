/// A small layer over LLVM's builder, so that emitters read like the code that they emit.

#pragma once

#include "cpu/target/Target.h"

#include "llvm/IR/IRBuilder.h"

namespace tenon::cpu {

class Code;

/// A value in emitted code: an integer, a float or a pointer, or a vector of them. Operators treat
/// integers as signed, give a C++ number the other operand's type, and spread a scalar over the
/// lanes of a vector.
class Val {
public:
  Val() = default;
  Val(Code &code, llvm::Value *value) : owner(&code), value(value) {}
  operator llvm::Value *() const { return value; }

  Code &code() const { return *owner; }
  llvm::Type *type() const { return value->getType(); }
  bool isVector() const { return type()->isVectorTy(); }
  bool isFloat() const { return type()->isFPOrFPVectorTy(); }
  /// 1 for a scalar.
  unsigned lanes() const;
  /// `element`, with as many lanes as this has.
  llvm::Type *typeWith(llvm::Type *element) const { return type()->getWithNewType(element); }

  /// A constant of this one's type.
  Val like(double number) const;
  Val like(std::integral auto number) const {
    return isFloat() ? like(static_cast<double>(number))
                     : likeInteger(static_cast<int64_t>(number));
  }
  Val like(Val other) const { return other; }

  /// As a vector of `count` lanes, if it is none yet and `count` is above 1.
  Val spread(unsigned count) const;
  Val bitcast(llvm::Type *element) const;

private:
  Val likeInteger(int64_t number) const;

  Code *owner = nullptr;
  llvm::Value *value = nullptr;
};

using Vals = SmallVector<Val, 4>;

class Code : public llvm::IRBuilder<> {
public:
  /// Starts the body of `function`.
  Code(llvm::Function *function, const Target &target);

  const Target &target() const { return machine; }
  llvm::Function *function() const { return GetInsertBlock()->getParent(); }
  llvm::Module &module() const { return *function()->getParent(); }

  Val val(llvm::Value *value) { return {*this, value}; }
  Val word(int64_t number) { return val(getInt64(number)); }
  /// `lanes` floats that are 0.
  Val zeros(int64_t lanes) { return val(llvm::ConstantFP::getZero(getFloatTy())).spread(lanes); }
  Val argument(unsigned position) { return val(function()->getArg(position)); }
  /// 0, 1, 2 and so on, as words.
  Val laneNumbers(unsigned lanes);
  /// Memory on the stack, for as long as the function runs.
  Val stackArray(llvm::Type *element, int64_t count);
  Val stackArrayOf(ArrayRef<Val> words);

  Val at(Val pointer, llvm::Type *element, Val index) {
    return val(CreateGEP(element, pointer, {index}));
  }
  Val atFloat(Val pointer, Val index) { return at(pointer, getFloatTy(), index); }
  Val atByte(Val pointer, int64_t offset) { return at(pointer, getInt8Ty(), word(offset)); }
  /// These assume only the alignment of one element.
  Val load(llvm::Type *type, Val pointer);
  void store(Val value, Val pointer, Val mask = {});

  /// Starts to read a line of data into the cache of `level`, 1 or 2. Any address will do.
  void prefetch(Val pointer, int level = 2);

  void when(Val condition, function_ref<void()> body);
  /// Leaves the function through `leave`, which ends its block, if `condition` holds. It seldom
  /// does.
  void exitIf(Val condition, function_ref<void()> leave);
  Vals choose(Val condition, function_ref<Vals()> then, function_ref<Vals()> otherwise);

  /// Replaces `carried` by `body(carried)` while `test(carried)` holds.
  Vals repeat(ArrayRef<Val> carried, function_ref<Val(ArrayRef<Val>)> test,
              function_ref<Vals(ArrayRef<Val>)> body);
  Vals loop(Val begin, Val end, int64_t step, ArrayRef<Val> carried,
            function_ref<Vals(Val, ArrayRef<Val>)> body);
  void loop(Val begin, Val end, int64_t step, function_ref<void(Val)> body);

  /// Whether subnormal results are 0 in what is emitted from here on.
  bool flushesSubnormals = false;

private:
  llvm::BasicBlock *newBlock() { return llvm::BasicBlock::Create(getContext(), "", function()); }

  const Target &machine;
};

/// That of one element.
llvm::Align alignmentOf(llvm::Type *type);

/// `integer` or `real`, whichever fits the operands.
Val arithmetic(llvm::Instruction::BinaryOps integer, llvm::Instruction::BinaryOps real, Val a,
               Val b);
Val compare(llvm::CmpInst::Predicate integer, llvm::CmpInst::Predicate real, Val a, Val b);
/// An intrinsic whose operands and result have one type.
Val intrinsic(llvm::Intrinsic::ID id, ArrayRef<Val> operands);
Val select(Val condition, Val a, Val b);
/// Whether any lane of a boolean is set.
Val any(Val mask);
/// The number of lanes that are set, if `mask` is a constant and they are its first.
std::optional<unsigned> leadingLanesOf(Val mask);
/// The sum of the lanes of floats, by halves.
Val sumLanes(Val floats);
/// Lane `i` of the result combines the lanes of `vectors[i]`, in the same order for each `i`. Their
/// number is a power of two, and at most that of their lanes.
Val reduceEach(Vals vectors, function_ref<Val(Val, Val)> combine);
/// The same register, with a value that LLVM knows nothing about, and so cannot regroup. These
/// stay in their order.
Val opaque(Val vector);

template <typename T>
concept ValOrNumber = std::is_arithmetic_v<T> || std::same_as<T, Val>;

#define TENON_OPERATOR(symbol, emit, integer, real)                                                \
  template <ValOrNumber T> Val operator symbol(Val a, T b) {                                       \
    return emit(llvm::integer, llvm::real, a, a.like(b));                                          \
  }
TENON_OPERATOR(+, arithmetic, Instruction::Add, Instruction::FAdd)
TENON_OPERATOR(-, arithmetic, Instruction::Sub, Instruction::FSub)
TENON_OPERATOR(*, arithmetic, Instruction::Mul, Instruction::FMul)
TENON_OPERATOR(/, arithmetic, Instruction::SDiv, Instruction::FDiv)
TENON_OPERATOR(%, arithmetic, Instruction::SRem, Instruction::FRem)
TENON_OPERATOR(&, arithmetic, Instruction::And, Instruction::And)
TENON_OPERATOR(|, arithmetic, Instruction::Or, Instruction::Or)
TENON_OPERATOR(^, arithmetic, Instruction::Xor, Instruction::Xor)
TENON_OPERATOR(<<, arithmetic, Instruction::Shl, Instruction::Shl)
TENON_OPERATOR(>>, arithmetic, Instruction::AShr, Instruction::AShr)
TENON_OPERATOR(<, compare, CmpInst::ICMP_SLT, CmpInst::FCMP_OLT)
TENON_OPERATOR(<=, compare, CmpInst::ICMP_SLE, CmpInst::FCMP_OLE)
TENON_OPERATOR(>, compare, CmpInst::ICMP_SGT, CmpInst::FCMP_OGT)
TENON_OPERATOR(>=, compare, CmpInst::ICMP_SGE, CmpInst::FCMP_OGE)
#undef TENON_OPERATOR

template <ValOrNumber T> Val isEqual(Val a, T b) {
  return compare(llvm::CmpInst::ICMP_EQ, llvm::CmpInst::FCMP_OEQ, a, a.like(b));
}
inline Val operator~(Val a) { return a.code().val(a.code().CreateNot(a)); }
inline Val isNaN(Val a) { return ~isEqual(a, a); }
/// These two give `a` if either is NaN, and are one instruction.
template <ValOrNumber T> Val atMost(Val a, T b) { return select(a > b, a.like(b), a); }
template <ValOrNumber T> Val atLeast(Val a, T b) { return select(a < b, a.like(b), a); }
/// `a * b + c`, rounded once if the target can.
template <ValOrNumber B, ValOrNumber C> Val fma(Val a, B b, C c) {
  if (!a.code().target().hasFusedMultiplyAdd())
    return a * b + c;
  return intrinsic(llvm::Intrinsic::fma, {a, a.like(b), a.like(c)});
}
/// For words that are not negative, this is cheaper than `/`.
template <ValOrNumber T> Val quotient(Val a, T b) {
  return arithmetic(llvm::Instruction::UDiv, llvm::Instruction::UDiv, a, a.like(b));
}
template <ValOrNumber T> Val ceilQuotient(Val a, T b) { return quotient(a + b - 1, b); }

/// The digits of `position` under `extents`, of which none is 0.
Vals digitsOf(Val position, ArrayRef<Val> extents);

} // namespace tenon::cpu
