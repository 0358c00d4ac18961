#include "frontend/aten/Pointwise.h"

#include "frontend/aten/Promotion.h"
#include "frontend/ops/Arithmetic.h"

namespace tenon::aten {

Rule pointwise(size_t arity, Yields yields, PointwiseBody body) {
  auto build = [=](const Call &call) -> Values {
    Values given;
    for (size_t position : llvm::seq(arity))
      given.push_back(call.value(position));
    check(!given.front().isNone() && (arity != 2 || !given.back().isNone()),
          "an operand is missing");
    DType dtype = resultType(given);
    if (yields == Yields::Float)
      dtype = floatTypeOf(dtype);
    Tensors operands;
    for (const Value &operand : given)
      operands.push_back(operand.isNone()         ? Tensor()
                         : yields == Yields::Bool ? convert(operand.tensor(), dtype)
                                                  : computedAs(operand, dtype));
    return convert(body(operands, call), yields == Yields::Bool ? DType::Bool : dtype);
  };
  return {build, Strides::Following};
}

Tensor timesArgument(Tensor x, const Call &call, size_t position) {
  Tensor factor = call.scalar(position, x.dtype(), 1);
  return factor.uniformValue() == 1.0 ? x : times(x, factor);
}

Tensor floorDivide(Tensor a, Tensor b) {
  if (!isFloat(a.dtype()))
    return floorQuotient(a, b);
  // The quotient of what the remainder leaves is a whole number, but for its rounding.
  Tensor remainder = map(Function::Rem, {a, b});
  Tensor quotient = (a - remainder) / b;
  quotient = where(~equal(remainder, 0) & ((b < 0) ^ (remainder < 0)), quotient - 1, quotient);
  return where(equal(b, 0), a / b, round(quotient));
}

} // namespace tenon::aten
