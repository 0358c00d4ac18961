#include "frontend/ops/Arithmetic.h"
#include "frontend/aten/Pointwise.h"
#include "frontend/aten/Promotion.h"
#include "frontend/ops/Bits.h"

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

/// `lowPosition` and `highPosition` are those of the bounds.
Rule clamp(size_t lowPosition, size_t highPosition) {
  auto build = [=](const Call &call) -> Values {
    const Value &low = call.value(lowPosition);
    const Value &high = call.value(highPosition);
    check(!low.isNone() || !high.isNone(), "it needs a lower or an upper bound");
    DType dtype = resultType({call.alias(0), low, high});
    Tensor x = computedAs(call.value(0), dtype);
    x = low.isNone() ? x : maximum(x, boundFor(low, dtype, /*isLower=*/true));
    x = high.isNone() ? x : minimum(x, boundFor(high, dtype, /*isLower=*/false));
    return convert(x, dtype);
  };
  return {build, Strides::Following};
}

/// Unlike most ops, these round a number to the dtype of the result first.
Rule remainder(Tensor (*body)(Tensor, Tensor)) {
  return pointwise(2, Yields::Same, [=](Operands x, const Call &call) {
    DType dtype = resultType({call.value(0), call.value(1)});
    return body(widen(convert(x[0], dtype)), widen(convert(x[1], dtype)));
  });
}

Tensor raise(Operands x, const Call &call) {
  if (!call.value(1).isNumber())
    return power(x[0], x[1]);
  if (!isFloat(x[0].dtype()))
    require(ge(call.dim(1), 0), "integers cannot be raised to the negative power {}", call.dim(1));
  return power(x[0], call.scalar(1, x[0].dtype()));
}

/// The power of two may overflow where the product does not, so it is applied in thirds.
Tensor timesPowerOfTwo(Operands x, const Call &call) {
  DType dtype = x[0].dtype();
  auto powerOfTwo = [&](Tensor n) { return map(Function::Pow, {2, convert(n, dtype)}); };
  if (isFloat(call.value(1).dtype()))
    return x[0] * powerOfTwo(x[1]);
  // More than lies between the smallest and the largest number.
  int64_t reach = dtype == DType::F64 ? 2200 : 300;
  Tensor exponent = clip(convert(call[1], DType::I64), -reach, reach);
  Tensor third = exponent / 3;
  return x[0] * powerOfTwo(third) * powerOfTwo(third) * powerOfTwo(exponent - third * 2);
}

/// Exact at both ends.
Tensor interpolate(Tensor start, Tensor end, Tensor weight) {
  Tensor span = end - start;
  return where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight));
}

Tensor extremeOfNumbers(Function extreme, Tensor a, Tensor b) {
  return where(isNaN(a), b, where(isNaN(b), a, map(extreme, {a, b})));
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
  rules.add("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", remainder(floorMod));
  rules.add("fmod.Tensor fmod.Scalar",
            remainder([](Tensor a, Tensor b) { return map(Function::Rem, {a, b}); }));
  rules.add("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", pointwise(2, Same, raise));
  rules.add("pow_.Tensor pow_.Scalar", inPlace(pointwise(2, Same, raise)));
  rules.add("atan2",
            binary(Float, [](Tensor a, Tensor b) { return map(Function::Atan2, {a, b}); }));
  rules.add("xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other",
            binary(Float, [](Tensor a, Tensor b) {
              return where(equal(a, 0) & ~isNaN(b), 0, a * log(b));
            }));
  rules.add("ldexp.Tensor", pointwise(2, Float, timesPowerOfTwo));
  rules.add("ldexp_", inPlace(pointwise(2, Float, timesPowerOfTwo)));
  rules.add("hypot", binary(Float, hypotenuse));
  rules.add("logaddexp", binary(Float, logAddExp));
  rules.add("logaddexp2", binary(Float, [](Tensor a, Tensor b) {
              Tensor distance = where(equal(a, b), 0, abs(a - b)) * std::numbers::ln2;
              return maximum(a, b) + map(Function::Log1p, {exp(-distance)}) / std::numbers::ln2;
            }));
  rules.add("signbit", unary(Bool, hasSignBit));
  rules.add("copysign.Tensor copysign.Scalar", binary(Float, [](Tensor a, Tensor b) {
              return where(hasSignBit(b), -abs(a), abs(a));
            }));

  rules.add("minimum min.other", binary(Same, [](Tensor a, Tensor b) { return minimum(a, b); }));
  rules.add("maximum max.other", binary(Same, [](Tensor a, Tensor b) { return maximum(a, b); }));
  rules.add("fmin", binary(Same, std::bind_front(extremeOfNumbers, Function::Min)));
  rules.add("fmax", binary(Same, std::bind_front(extremeOfNumbers, Function::Max)));
  constexpr size_t absent = SIZE_MAX;
  rules.add("clamp clamp.Tensor clip clip.Tensor", clamp(1, 2));
  rules.add("clamp_min clamp_min.Tensor", clamp(1, absent));
  rules.add("clamp_max clamp_max.Tensor", clamp(absent, 1));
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
