/// Python's numbers. Integers and booleans are dims, so that arithmetic on sizes leaves no ops.

#include "frontend/aten/Pointwise.h"
#include "frontend/ops/Arithmetic.h"

namespace tenon::aten {
namespace {

bool hasReal(const Call &call) {
  return llvm::any_of(call.arguments, [](const Value &x) { return isFloat(x.dtype()); });
}

Tensor realAt(const Call &call, size_t position) { return call.scalar(position, DType::F64); }

/// The names of `op` for each pair of Python's types.
std::string overloadsOf(StringRef op) {
  return format("{0} {0}.int {0}.float {0}.int_float {0}.float_int", op);
}

Rule arithmetic(Dim (*onIntegers)(Dim, Dim), Tensor (*onReals)(Tensor, Tensor)) {
  return {[=](const Call &call) {
    if (!onIntegers || hasReal(call))
      return Value::ofElement(onReals(realAt(call, 0), realAt(call, 1)));
    return Value::ofInteger(onIntegers(call.dim(0), call.dim(1)));
  }};
}

Rule comparison(Condition (*onIntegers)(Dim, Dim), Tensor (*onReals)(Tensor, Tensor)) {
  return {[=](const Call &call) {
    if (hasReal(call))
      return Value::ofElement(onReals(realAt(call, 0), realAt(call, 1)));
    return Value::ofCondition(onIntegers(call.dim(0), call.dim(1)));
  }};
}

Dim divisor(Dim dim) {
  require(ne(dim, 0), "integer division by zero");
  return dim;
}

Dim truthOf(const Call &call, size_t position) { return indicate(call.value(position).truth()); }

Rule rounding(Function function) {
  return {[=](const Call &call) {
    if (!hasReal(call))
      return Value::ofInteger(call.dim(0));
    return Value::ofElement(convert(map(function, {realAt(call, 0)}), DType::I64));
  }};
}

Values raise(const Call &call) {
  if (hasReal(call) || !proves(ge(call.dim(1), 0)))
    return Value::ofElement(power(realAt(call, 0), realAt(call, 1)));
  return Value::ofElement(power(fromDim(call.dim(0)), fromDim(call.dim(1))));
}

Values constrain(const Call &call, std::optional<Dim> least) {
  Dim value = call.dim(0);
  if (call.has(1) || least)
    require(ge(value, call.dim(1, least)), "{} must be at least {}", value, call.dim(1, least));
  if (call.has(2) && !proves(gt(call.dim(2), largestSize)))
    require(le(value, call.dim(2)), "{} must be at most {}", value, call.dim(2));
  return {};
}

void addArithmetic(Rules &rules) {
  rules.add(overloadsOf("add"), arithmetic(operator+, [](Tensor a, Tensor b) { return a + b; }));
  rules.add(overloadsOf("sub"), arithmetic(operator-, [](Tensor a, Tensor b) { return a - b; }));
  rules.add(overloadsOf("mul"), arithmetic(operator*, [](Tensor a, Tensor b) { return a * b; }));
  rules.add(overloadsOf("div"), arithmetic(nullptr, [](Tensor a, Tensor b) { return a / b; }));
  rules.add(overloadsOf("floordiv"),
            arithmetic([](Dim a, Dim b) { return floorDiv(a, divisor(b)); }, floorDivide));
  // torch-mlir writes Python's `%` on sizes as `fmod`.
  rules.add(overloadsOf("remainder") + " fmod.int",
            arithmetic([](Dim a, Dim b) { return mod(a, divisor(b)); }, floorMod));
  rules.add("prim.min.int prim.min.float sym_min",
            arithmetic(min, [](Tensor a, Tensor b) { return minimum(a, b); }));
  rules.add("prim.max.int prim.max.float sym_max",
            arithmetic(max, [](Tensor a, Tensor b) { return maximum(a, b); }));
  rules.add("pow.int pow.float pow.int_float pow.float_int", raise);
  rules.add("neg.int neg.float", [](const Call &call) { return Value::ofElement(-call[0]); });
  rules.add("prim.abs.Scalar prim.abs.int prim.abs.float",
            [](const Call &call) { return Value::ofElement(abs(call[0])); });
  rules.add("sqrt.int sqrt.float",
            [](const Call &call) { return Value::ofElement(sqrt(realAt(call, 0))); });
  rules.add("log.int log.float",
            [](const Call &call) { return Value::ofElement(log(realAt(call, 0))); });
  rules.add("ceil.float ceil.int ceil.Scalar", rounding(Function::Ceil));
  rules.add("floor.float floor.int floor.Scalar", rounding(Function::Floor));
}

void addLogic(Rules &rules) {
  rules.add(overloadsOf("eq") + " eq.bool",
            comparison(eq, [](Tensor a, Tensor b) { return equal(a, b); }));
  rules.add(overloadsOf("ne") + " ne.bool",
            comparison(ne, [](Tensor a, Tensor b) { return ~equal(a, b); }));
  rules.add(overloadsOf("lt"), comparison(lt, [](Tensor a, Tensor b) { return a < b; }));
  rules.add(overloadsOf("le"), comparison(le, [](Tensor a, Tensor b) { return a <= b; }));
  rules.add(overloadsOf("gt"), comparison(gt, [](Tensor a, Tensor b) { return a > b; }));
  rules.add(overloadsOf("ge"), comparison(ge, [](Tensor a, Tensor b) { return a >= b; }));
  rules.add("__not__", [](const Call &call) { return Value::ofBool(1 - truthOf(call, 0)); });
  rules.add("__and__.bool", [](const Call &call) {
    return Value::ofBool(min(truthOf(call, 0), truthOf(call, 1)));
  });
  rules.add("__or__.bool", [](const Call &call) {
    return Value::ofBool(max(truthOf(call, 0), truthOf(call, 1)));
  });
  rules.add("__is__ eq.str eq.device",
            [](const Call &call) { return Value::ofBool(call.value(0) == call.value(1)); });
  rules.add("__isnot__ ne.str",
            [](const Call &call) { return Value::ofBool(call.value(0) != call.value(1)); });
}

void addAssertions(Rules &rules) {
  rules.add("_assert_scalar _assert_async.msg _assert_async", [](const Call &call) -> Values {
    require(call.value(0).truth(), "{}", call.text(1, "a value is zero"));
    return {};
  });
  rules.add("sym_constrain_range", [](const Call &call) { return constrain(call, std::nullopt); });
  rules.add("sym_constrain_range_for_size", [](const Call &call) { return constrain(call, 0); });
  rules.add("_assert_tensor_metadata", [](const Call &call) -> Values {
    DType dtype = call.alias(0).dtype();
    check(call.dtype(3, dtype) == dtype, "it expects {0}", call.dtype(3, dtype));
    if (call.has(1))
      withShape(call[0], call.dims(1));
    return {};
  });
  rules.addOnComplex("_assert_tensor_metadata", [](const Call &) { return Values(); });
}

} // namespace

void addNumberRules(Rules &rules) {
  addArithmetic(rules);
  addLogic(rules);
  addAssertions(rules);
  rules.add("item _local_scalar_dense ScalarImplicit",
            [](const Call &call) { return Value::ofElement(call[0]); });
  rules.add("Int.Tensor Int.float Int.bool Int.Scalar IntImplicit sym_int",
            rounding(Function::Trunc));
  rules.add("Float.Tensor Float.int Float.bool Float.Scalar FloatImplicit sym_float",
            [](const Call &call) { return Value::ofElement(realAt(call, 0)); });
  rules.add("Bool.Tensor Bool.int Bool.float is_nonzero",
            [](const Call &call) { return Value::ofBool(truthOf(call, 0)); });
  rules.add("prim.NumToTensor.Scalar prim.NumToTensor.bool",
            [](const Call &call) { return call[0]; });
}

} // namespace tenon::aten
