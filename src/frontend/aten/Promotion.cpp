#include "frontend/aten/Promotion.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"

namespace tenon::aten {
namespace {

int kindOf(DType dtype) { return isFloat(dtype) ? 2 : isInteger(dtype) ? 1 : 0; }

/// The lowest and the highest value of an integer type of less than 64 bits.
std::pair<int64_t, int64_t> rangeOf(DType dtype) {
  int64_t bits = 8 * bytesOf(dtype);
  if (isSigned(dtype))
    return {llvm::minIntN(bits), llvm::maxIntN(bits)};
  return {0, llvm::maxUIntN(bits)};
}

bool isShortInteger(DType dtype) { return isInteger(dtype) && bytesOf(dtype) < 8; }

} // namespace

DType promoteTypes(DType a, DType b) {
  if (a == b)
    return a;
  check(!isNarrow(a) && !isNarrow(b), "PyTorch has no common type for {0} and {1}", a, b);
  if (kindOf(a) != kindOf(b))
    return kindOf(a) > kindOf(b) ? a : b;
  if (isHalf(a) && isHalf(b))
    return DType::F32;
  if (isUnsigned(b))
    std::swap(a, b);
  if (isUnsigned(a)) {
    check(a == DType::U8 && isSigned(b), "PyTorch has no common type for {0} and {1}", a, b);
    return b == DType::I8 ? DType::I16 : b;
  }
  return bytesOf(a) > bytesOf(b) ? a : b;
}

DType resultType(ArrayRef<Value> operands) {
  // Of tensors with axes, of those without, and of numbers.
  std::optional<DType> classes[3];
  for (const Value &operand : operands) {
    if (operand.isNone())
      continue;
    DType dtype = operand.kind() == Value::Kind::Real ? defaultFloat() : operand.dtype();
    std::optional<DType> &joint = classes[operand.isNumber() ? 2 : operand.alias().rank() == 0];
    joint = joint ? promoteTypes(*joint, dtype) : dtype;
  }
  std::optional<DType> result;
  for (std::optional<DType> joint : classes)
    if (joint && (!result || kindOf(*joint) > kindOf(*result)))
      result = joint;
  if (!result)
    fail("it has no operands");
  return *result;
}

bool canCast(DType from, DType to) { return kindOf(from) <= kindOf(to); }

Tensor castTo(Tensor x, DType dtype) {
  if (isNarrow(dtype) && x.dtype() != dtype) {
    x = convertAny(x, DType::F32);
    // This type has no zero, and PyTorch takes its smallest value instead.
    if (constexpr double smallest = 0x1p-127; dtype == DType::F8E8M0)
      x = where(abs(x) < smallest, smallest, x);
    return convertAny(
        x, dtype,
        {.saturates = dtype == DType::F8E4M3FN, .rounding = Narrowing::Rounding::Nearest});
  }
  x = isNarrow(dtype) ? x : decodeNarrow(x);
  if (!isFloat(x.dtype()) || !isInteger(dtype) || bytesOf(dtype) > 2)
    return convert(x, dtype);
  x = widen(x);
  return convert(convert(where(abs(x) < 0x1p31, x, 0), DType::I32), dtype);
}

Tensor checkedNumber(const Value &given, DType dtype) {
  if (isShortInteger(dtype) && given.kind() == Value::Kind::Integer) {
    auto [low, high] = rangeOf(dtype);
    for (Condition fits : {ge(given.dim(), isSigned(dtype) ? low : -high), le(given.dim(), high)})
      require(fits, "{} cannot be converted to {} without overflow", given.dim(),
              format("{0}", dtype));
  } else if (isInteger(dtype) && given.kind() == Value::Kind::Real) {
    double number = given.tensor().uniformValue().value_or(0);
    double beyond = std::ldexp(isSigned(dtype) ? 0.5 : 1, 8 * bytesOf(dtype));
    check(number >= (isSigned(dtype) ? -beyond : 0) && number <= beyond - 1,
          "{0} cannot be converted to {1} without overflow", given, dtype);
  }
  return convert(given.tensor(), dtype);
}

Tensor boundFor(const Value &given, DType dtype, bool isLower) {
  if (!isShortInteger(dtype) || given.kind() != Value::Kind::Integer)
    return computedAs(given, dtype);
  auto [low, high] = rangeOf(dtype);
  Dim bound = given.dim();
  require(isLower ? le(bound, high) : ge(bound, low), "the bound {} is outside the range of {}",
          bound, format("{0}", dtype));
  return fromDim(simplify(isLower ? max(bound, low) : min(bound, high)), dtype);
}

Tensor computedAs(const Value &operand, DType dtype) {
  Tensor x = operand.tensor();
  return convert(x.rank() == 0 ? x : convert(x, dtype), accumulatorOf(dtype));
}

} // namespace tenon::aten
