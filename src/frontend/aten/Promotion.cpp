#include "frontend/aten/Promotion.h"

namespace tenon::aten {
namespace {

int kindOf(DType dtype) { return isFloat(dtype) ? 2 : isInteger(dtype) ? 1 : 0; }

} // namespace

DType promoteTypes(DType a, DType b) {
  if (a == b)
    return a;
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
    DType dtype = operand.kind() == Value::Kind::Real ? DType::F32 : operand.dtype();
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

Tensor computedAs(const Value &operand, DType dtype) {
  Tensor x = operand.tensor();
  return convert(x.rank() == 0 ? x : convert(x, dtype), accumulatorOf(dtype));
}

} // namespace tenon::aten
