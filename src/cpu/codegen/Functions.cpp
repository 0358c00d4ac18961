#include "cpu/codegen/Functions.h"

#include "cpu/codegen/Approximations.h"
#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/DoubleFunctions.h"
#include "cpu/codegen/WideFunctions.h"
#include "tenon/abi.h"

namespace tenon::cpu {
namespace {

using llvm::CmpInst;
using llvm::Instruction;

constexpr std::pair<Function, int64_t> libraryFunctions[] = {
    {Function::Exp, TENON_MATH_EXP},       {Function::Expm1, TENON_MATH_EXPM1},
    {Function::Log, TENON_MATH_LOG},       {Function::Log1p, TENON_MATH_LOG1P},
    {Function::Sin, TENON_MATH_SIN},       {Function::Cos, TENON_MATH_COS},
    {Function::Tan, TENON_MATH_TAN},       {Function::Asin, TENON_MATH_ASIN},
    {Function::Acos, TENON_MATH_ACOS},     {Function::Atan, TENON_MATH_ATAN},
    {Function::Sinh, TENON_MATH_SINH},     {Function::Cosh, TENON_MATH_COSH},
    {Function::Tanh, TENON_MATH_TANH},     {Function::Asinh, TENON_MATH_ASINH},
    {Function::Acosh, TENON_MATH_ACOSH},   {Function::Atanh, TENON_MATH_ATANH},
    {Function::Erf, TENON_MATH_ERF},       {Function::Erfc, TENON_MATH_ERFC},
    {Function::Lgamma, TENON_MATH_LGAMMA}, {Function::Pow, TENON_MATH_POW},
    {Function::Rem, TENON_MATH_FMOD},      {Function::Atan2, TENON_MATH_ATAN2},
};

constexpr std::pair<Function, Val (*)(Val)> approximations[] = {
    {Function::Exp, approximateExp},
    {Function::Log, approximateLog},
    {Function::Tanh, approximateTanh},
    {Function::Erf, approximateErf},
};

constexpr std::pair<Function, llvm::Intrinsic::ID> instructions[] = {
    {Function::Abs, llvm::Intrinsic::fabs},        {Function::Floor, llvm::Intrinsic::floor},
    {Function::Ceil, llvm::Intrinsic::ceil},       {Function::Trunc, llvm::Intrinsic::trunc},
    {Function::Round, llvm::Intrinsic::roundeven}, {Function::Sqrt, llvm::Intrinsic::sqrt},
};

/// Calls the C library through the runtime, in double, for one lane at a time.
Val callLibrary(int64_t number, ArrayRef<Val> operands, RuntimeContext &runtime) {
  Val first = operands.front();
  Code &code = first.code();
  auto call = [&](function_ref<llvm::Value *(Val)> pick) {
    Vals scalars = llvm::map_to_vector<4>(
        operands, [&](Val x) { return code.val(code.CreateFPExt(pick(x), code.getDoubleTy())); });
    return code.val(
        code.CreateFPTrunc(runtime.math(number, scalars), first.type()->getScalarType()));
  };
  if (!first.isVector())
    return call([](Val x) { return x; });
  auto fillLane = [&](Val lane, ArrayRef<Val> filled) -> Vals {
    Val result = call([&](Val x) { return code.CreateExtractElement(x, lane); });
    return {code.val(code.CreateInsertElement(filled[0], result, lane))};
  };
  return code.loop(code.word(0), code.word(first.lanes()), 1, first, fillLane).front();
}

Val emitFloat(Function function, ArrayRef<Val> x, RuntimeContext &runtime) {
  Code &code = x[0].code();
  if (function == Function::Div)
    return x[0] / x[1];
  if (function == Function::Neg)
    return code.val(code.CreateFNeg(x[0]));
  // The instruction keeps a NaN in `b`. The test for one in `a` folds away for a constant, and
  // stays off the critical path of a reduction.
  if (function == Function::Min || function == Function::Max) {
    auto [a, b] = isa<llvm::Constant>(static_cast<llvm::Value *>(x[0])) ? std::pair(x[0], x[1])
                                                                        : std::pair(x[1], x[0]);
    return select(isNaN(a), a, function == Function::Min ? atMost(b, a) : atLeast(b, a));
  }
  for (auto [candidate, id] : instructions)
    if (candidate == function)
      return intrinsic(id, x);
  for (auto [candidate, approximate] : approximations)
    if (candidate == function && x[0].type()->getScalarType()->isFloatTy())
      return approximate(x[0]);
  const auto *inLibrary =
      llvm::find_if(libraryFunctions, [&](auto row) { return row.first == function; });
  if (inLibrary == std::end(libraryFunctions))
    fail<InternalError>("there is no code for '{0}' on floats", infoOf(function).name);
  auto exactly = [&] { return callLibrary(inLibrary->second, x, runtime); };
  Val inLanes = x[0].type()->getScalarType()->isFloatTy()
                    ? emitWideFunction(function, x, exactly)
                    : emitDoubleFunction(function, x[0], exactly);
  return inLanes ? inLanes : exactly();
}

Val integerDivide(Function function, Val a, Val b, bool isSigned) {
  // The instruction traps on 0, and on the lowest number by -1.
  Val isMinusOne = isSigned ? isEqual(b, -1) : isEqual(b, 0);
  Val divisor = select(isEqual(b, 0) | isMinusOne, b.like(1), b);
  Val ratio = isSigned ? select(isMinusOne, a.like(0) - a, a / divisor) : quotient(a, divisor);
  return function == Function::Div ? ratio : a - ratio * b;
}

Val integerPower(Val base, Val exponent, bool isSigned) {
  Code &code = base.code();
  Val isNegative = isSigned ? exponent < 0 : ~isEqual(exponent, exponent);
  // Only the parity of a negative exponent matters.
  Vals state = {base.like(1), base, select(isNegative, exponent & 1, exponent)};
  state = code.repeat(
      state, [](ArrayRef<Val> now) { return any(~isEqual(now[2], 0)); },
      [](ArrayRef<Val> now) -> Vals {
        return {select(isEqual(now[2] & 1, 1), now[0] * now[1], now[0]), now[1] * now[1],
                quotient(now[2], 2)};
      });
  return select(isNegative & ~isEqual(base, 1) & ~isEqual(base, -1), base.like(0), state[0]);
}

Val shift(Function function, Val a, Val count, bool isSigned) {
  int64_t width = a.type()->getScalarSizeInBits();
  Val fits = compare(CmpInst::ICMP_ULT, CmpInst::ICMP_ULT, count, count.like(width));
  if (function == Function::ShiftRight && isSigned)
    return a >> select(fits, count, count.like(width - 1));
  auto op = function == Function::ShiftLeft ? Instruction::Shl : Instruction::LShr;
  return select(fits, arithmetic(op, op, a, count), a.like(0));
}

Val emitInteger(Function function, ArrayRef<Val> x, bool isSigned) {
  switch (function) {
  case Function::Div:
  case Function::Rem:
    return integerDivide(function, x[0], x[1], isSigned);
  case Function::Pow:
    return integerPower(x[0], x[1], isSigned);
  case Function::Min:
    return intrinsic(isSigned ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, x);
  case Function::Max:
    return intrinsic(isSigned ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, x);
  case Function::Neg:
    return x[0].like(0) - x[0];
  case Function::Abs:
    return isSigned ? atLeast(x[0], x[0].like(0) - x[0]) : x[0];
  case Function::And:
    return x[0] & x[1];
  case Function::Or:
    return x[0] | x[1];
  case Function::Xor:
    return x[0] ^ x[1];
  case Function::Not:
    return ~x[0];
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return shift(function, x[0], x[1], isSigned);
  default:
    fail<InternalError>("there is no code for '{0}' on integers", infoOf(function).name);
  }
}

} // namespace

Val emitFunction(Function function, ArrayRef<Val> operands, DType dtype, DType result,
                 RuntimeContext &runtime) {
  unsigned lanes = 1;
  for (Val operand : operands)
    lanes = std::max(lanes, operand.lanes());
  Vals x = llvm::map_to_vector<4>(operands, [&](Val operand) { return operand.spread(lanes); });

  switch (function) {
  case Function::Convert:
    return emitConvert(x[0], dtype, result);
  case Function::Bitcast:
    return fromStorage(toStorage(x[0], dtype).bitcast(storageType(x[0].code(), result)), result);
  case Function::Select:
    return select(operands[0], x[1], x[2]);
  case Function::Add:
    return rounded(x[0] + x[1], dtype);
  case Function::Sub:
    return rounded(x[0] - x[1], dtype);
  case Function::Mul:
    return rounded(x[0] * x[1], dtype);
  case Function::Equal:
    return isEqual(x[0], x[1]);
  case Function::Less:
    return compare(isSigned(dtype) ? CmpInst::ICMP_SLT : CmpInst::ICMP_ULT, CmpInst::FCMP_OLT, x[0],
                   x[1]);
  case Function::LessEqual:
    return compare(isSigned(dtype) ? CmpInst::ICMP_SLE : CmpInst::ICMP_ULE, CmpInst::FCMP_OLE, x[0],
                   x[1]);
  default:
    return isFloat(dtype) ? rounded(emitFloat(function, x, runtime), dtype)
                          : emitInteger(function, x, isSigned(dtype));
  }
}

} // namespace tenon::cpu
