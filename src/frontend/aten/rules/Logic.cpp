/// Comparisons, booleans, bits and choices.

#include "frontend/aten/Pointwise.h"
#include "frontend/aten/Promotion.h"
#include "frontend/ops/Arithmetic.h"

namespace tenon::aten {
namespace {

Tensor truthOf(Tensor x) { return convert(x, DType::Bool); }

Tensor isInfinite(Tensor x) {
  return isFloat(x.dtype()) ? equal(abs(x), infinity) : full(x.shape(), 0, DType::Bool);
}

Tensor isClose(ArrayRef<Tensor> x, const Call &call) {
  // Without a tolerance, PyTorch compares integers exactly, and otherwise as floats.
  if (!isFloat(x[0].dtype()) && call.real(2, 1e-5) == 0 && call.real(3, 1e-8) == 0)
    return equal(x[0], x[1]);
  Tensor a = widen(convert(x[0], floatTypeOf(x[0].dtype())));
  Tensor b = convert(x[1], a.dtype());
  Tensor distance = abs(a - b);
  Tensor isNear = distance <= call.real(3, 1e-8) + abs(b * call.real(2, 1e-5));
  isNear = equal(a, b) | (isNear & (distance < infinity));
  return call.flag(4) ? isNear | (isNaN(a) & isNaN(b)) : isNear;
}

Values choose(const Call &call) {
  DType dtype = resultType({call.value(1), call.value(2)});
  auto side = [&](size_t position) {
    return call.value(position).isNumber() ? call.scalar(position, dtype)
                                           : convert(call[position], dtype);
  };
  return where(truthOf(call[0]), side(1), side(2));
}

Values fillWhere(const Call &call) {
  Tensor x = call[0];
  return where(truthOf(call[1]), call.scalar(2, x.dtype()), x);
}

} // namespace

void addLogicRules(Rules &rules) {
  using enum Yields;
  auto compare = [&](StringRef name, Tensor (*relation)(Tensor, Tensor)) {
    rules.add(format("{0}.Tensor {0}.Scalar", name), binary(Bool, relation));
  };
  compare("eq", [](Tensor a, Tensor b) { return equal(a, b); });
  compare("ne", [](Tensor a, Tensor b) { return ~equal(a, b); });
  compare("lt", [](Tensor a, Tensor b) { return a < b; });
  compare("le", [](Tensor a, Tensor b) { return a <= b; });
  compare("gt", [](Tensor a, Tensor b) { return a > b; });
  compare("ge", [](Tensor a, Tensor b) { return a >= b; });

  auto addBitwise = [&](StringRef name, StringRef special, Function function) {
    rules.add(format("bitwise_{0}.Tensor bitwise_{0}.Scalar bitwise_{0}.Scalar_Tensor "
                     "__{1}__.Tensor __{1}__.Scalar",
                     name, special),
              binary(Same, [=](Tensor a, Tensor b) { return map(function, {a, b}); }));
  };
  for (Function function : {Function::And, Function::Or, Function::Xor}) {
    StringRef name = infoOf(function).name;
    addBitwise(name, name, function);
    rules.add(format("logical_{0}", name), Strides::Following, [=](const Call &call) {
      return map(function, {truthOf(call[0]), truthOf(call[1])});
    });
  }
  addBitwise("left_shift", "lshift", Function::ShiftLeft);
  addBitwise("right_shift", "rshift", Function::ShiftRight);
  rules.add("bitwise_left_shift.Tensor_Scalar", binary(Same, shiftLeft));
  rules.add("bitwise_right_shift.Tensor_Scalar", binary(Same, shiftRight));
  rules.add("bitwise_not", unary(Same, [](Tensor x) { return ~x; }));
  rules.add("logical_not", unary(Bool, [](Tensor x) { return ~truthOf(x); }));

  rules.add("isclose", pointwise(2, Bool, isClose));
  rules.add("isnan", unary(Bool, isNaN));
  rules.add("isinf", unary(Bool, isInfinite));
  rules.add("isfinite", unary(Bool, [](Tensor x) { return ~(isNaN(x) | isInfinite(x)); }));
  rules.add("isposinf", unary(Bool, [](Tensor x) { return isInfinite(x) & (x > 0); }));
  rules.add("isneginf", unary(Bool, [](Tensor x) { return isInfinite(x) & (x < 0); }));

  rules.add("where.self where.Scalar where.ScalarSelf where.ScalarOther", Strides::Following,
            choose);
  rules.add("masked_fill.Scalar masked_fill.Tensor", Strides::Contiguous, fillWhere);
}

} // namespace tenon::aten
