#include "frontend/ops/Arithmetic.h"
#include "frontend/aten/Pointwise.h"

#include <numbers>

namespace tenon::aten {
namespace {

using Operands = ArrayRef<Tensor>;

Tensor truncatedQuotient(Tensor a, Tensor b) {
  return isFloat(a.dtype()) ? map(Function::Trunc, {a / b}) : a / b;
}

Values divideRounding(const Call &call) {
  StringRef mode = call.text(2, "");
  check(mode.empty() || mode == "floor" || mode == "trunc",
        "the rounding mode must be 'floor' or 'trunc', not '{0}'", mode);
  if (mode.empty())
    return binary(Yields::Float, [](Tensor a, Tensor b) { return a / b; }).build(call);
  return binary(Yields::Same, mode == "floor" ? floorDivide : truncatedQuotient).build(call);
}

Tensor clamped(Tensor x, Tensor low, Tensor high) {
  check(low || high, "it needs a lower or an upper bound");
  x = low ? maximum(x, low) : x;
  return high ? minimum(x, high) : x;
}

/// Exact at both ends.
Tensor interpolate(Tensor start, Tensor end, Tensor weight) {
  Tensor span = end - start;
  return where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight));
}

Tensor extremeOfNumbers(Function extreme, Tensor a, Tensor b) {
  return where(isNaN(a), b, where(isNaN(b), a, map(extreme, {a, b})));
}

Tensor hasSignBit(Tensor x) {
  return (x.dtype() == DType::F64 ? bitcast(x, DType::I64)
                                  : bitcast(convert(x, DType::F32), DType::I32)) < 0;
}

Rule ternary(Yields yields, std::function<Tensor(Tensor, Tensor, Tensor, const Call &)> body) {
  return pointwise(3, yields, [=](Operands x, const Call &call) {
    check(x[1] && x[2], "an operand is missing");
    return body(x[0], x[1], x[2], call);
  });
}

} // namespace

void addArithmeticRules(Rules &rules) {
  using enum Yields;
  rules.add("add.Tensor add.Scalar", pointwise(2, Same, [](Operands x, const Call &call) {
              return plus(x[0], timesArgument(x[1], call, 2));
            }));
  rules.add("sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar",
            pointwise(2, Same, [](Operands x, const Call &call) {
              return x[0] - timesArgument(x[1], call, 2);
            }));
  rules.add("rsub.Tensor rsub.Scalar", pointwise(2, Same, [](Operands x, const Call &call) {
              return x[1] - timesArgument(x[0], call, 2);
            }));
  rules.add("mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar", binary(Same, times));
  rules.add("div.Tensor div.Scalar true_divide.Tensor true_divide.Scalar",
            binary(Float, [](Tensor a, Tensor b) { return a / b; }));
  rules.add("div.Tensor_mode div.Scalar_mode", Strides::Following, divideRounding);
  rules.add("floor_divide floor_divide.Scalar", binary(Same, floorDivide));
  rules.add("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", binary(Same, floorMod));
  rules.add("fmod.Tensor fmod.Scalar",
            binary(Same, [](Tensor a, Tensor b) { return map(Function::Rem, {a, b}); }));
  Rule raise = binary(Same, [](Tensor a, Tensor b) { return power(a, b); });
  rules.add("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", raise);
  rules.add("pow_.Tensor pow_.Scalar", inPlace(raise));
  rules.add("atan2",
            binary(Float, [](Tensor a, Tensor b) { return map(Function::Atan2, {a, b}); }));
  rules.add("xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other",
            binary(Float, [](Tensor a, Tensor b) {
              return where(equal(a, 0) & ~isNaN(b), 0, a * log(b));
            }));
  rules.add("ldexp.Tensor",
            binary(Float, [](Tensor a, Tensor b) { return a * map(Function::Pow, {2, b}); }));
  rules.add("hypot", binary(Float, hypotenuse));
  rules.add("logaddexp", binary(Float, logAddExp));
  rules.add("logaddexp2", binary(Float, [](Tensor a, Tensor b) {
              return logAddExp(a * std::numbers::ln2, b * std::numbers::ln2) / std::numbers::ln2;
            }));
  rules.add("signbit", unary(Bool, hasSignBit));
  rules.add("copysign.Tensor copysign.Scalar", binary(Float, [](Tensor a, Tensor b) {
              return where(hasSignBit(b), -abs(a), abs(a));
            }));

  rules.add("minimum min.other clamp_max clamp_max.Tensor",
            binary(Same, [](Tensor a, Tensor b) { return minimum(a, b); }));
  rules.add("maximum max.other clamp_min clamp_min.Tensor",
            binary(Same, [](Tensor a, Tensor b) { return maximum(a, b); }));
  rules.add("fmin", binary(Same, std::bind_front(extremeOfNumbers, Function::Min)));
  rules.add("fmax", binary(Same, std::bind_front(extremeOfNumbers, Function::Max)));
  rules.add("clamp clamp.Tensor clip clip.Tensor",
            pointwise(3, Same, [](Operands x, const Call &) { return clamped(x[0], x[1], x[2]); }));

  rules.add("lerp.Tensor lerp.Scalar",
            ternary(Same, [](Tensor start, Tensor end, Tensor weight, const Call &) {
              return interpolate(start, end, weight);
            }));
  rules.add("addcmul", ternary(Same, [](Tensor x, Tensor a, Tensor b, const Call &call) {
              return x + timesArgument(a, call, 3) * b;
            }));
  rules.add("addcdiv", ternary(Float, [](Tensor x, Tensor a, Tensor b, const Call &call) {
              return x + timesArgument(a, call, 3) / b;
            }));
}

} // namespace tenon::aten
