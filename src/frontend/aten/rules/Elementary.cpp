/// Functions of one number.

#include "frontend/aten/Pointwise.h"
#include "frontend/ops/Arithmetic.h"

namespace tenon::aten {
namespace {

Tensor roundToDecimals(ArrayRef<Tensor> x, const Call &call) {
  int64_t decimals = call.integer(1);
  double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals < 0 ? round(x[0] / scale) * scale : round(x[0] * scale) / scale;
}

Tensor replaceNonFinite(ArrayRef<Tensor> operands, const Call &call) {
  Tensor x = operands[0];
  DType dtype = call.value(0).dtype();
  if (!isFloat(dtype))
    return x;
  double largest = dtype == DType::F16    ? 0x1.ffcp15
                   : dtype == DType::BF16 ? 0x1.fep127
                   : dtype == DType::F32  ? std::numeric_limits<float>::max()
                                          : std::numeric_limits<double>::max();
  Tensor bounded = where(equal(x, infinity), call.scalar(2, x.dtype(), largest),
                         where(equal(x, -infinity), call.scalar(3, x.dtype(), -largest), x));
  return where(isNaN(x), call.scalar(1, x.dtype(), 0), bounded);
}

} // namespace

void addElementaryRules(Rules &rules) {
  using enum Yields;
  for (Function function :
       {Function::Sqrt,  Function::Exp,   Function::Log,   Function::Tanh, Function::Erf,
        Function::Expm1, Function::Log1p, Function::Sin,   Function::Cos,  Function::Tan,
        Function::Asin,  Function::Acos,  Function::Atan,  Function::Sinh, Function::Cosh,
        Function::Asinh, Function::Acosh, Function::Atanh, Function::Erfc, Function::Lgamma})
    rules.add(infoOf(function).name, unary(Float, [=](Tensor x) { return map(function, {x}); }));
  for (Function function : {Function::Floor, Function::Ceil, Function::Trunc, Function::Round})
    rules.add(infoOf(function).name,
              unary(Same, [=](Tensor x) { return isFloat(x.dtype()) ? map(function, {x}) : x; }));
  rules.add("round.decimals", pointwise(1, Same, roundToDecimals));
  rules.add("frac", unary(Same, [](Tensor x) { return x - map(Function::Trunc, {x}); }));

  rules.add("neg", unary(Same, [](Tensor x) { return -x; }));
  rules.add("abs absolute", unary(Same, [](Tensor x) { return abs(x); }));
  rules.add("square", unary(Same, square));
  rules.add("sign sgn", unary(Same, [](Tensor x) {
              return x.dtype() == DType::Bool ? x : where(isNaN(x), 0, sign(x));
            }));
  rules.add("reciprocal", unary(Float, [](Tensor x) { return 1 / x; }));
  rules.add("prims.sqrt", *rules.find("aten.sqrt"));
  rules.add("rsqrt", unary(Float, [](Tensor x) { return 1 / sqrt(x); }));
  rules.add("log2", unary(Float, binaryLogarithm));
  rules.add("log10", unary(Float, decimalLogarithm));
  rules.add("exp2", unary(Float, [](Tensor x) { return map(Function::Pow, {2, x}); }));
  rules.add("nan_to_num", pointwise(1, Same, replaceNonFinite));
}

} // namespace tenon::aten
