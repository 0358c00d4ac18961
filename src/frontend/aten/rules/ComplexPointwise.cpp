/// Arithmetic and elementary functions of complex numbers, and the reductions that are made of
/// them.

#include "frontend/aten/Complex.h"
#include "frontend/aten/Promotion.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Bits.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <numbers>

namespace tenon::aten {
namespace {

using Operands = ArrayRef<Complex>;

Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
Complex operator+(Complex a, double b) { return {a.real + b, a.imaginary}; }
Complex operator*(Complex a, double b) { return {a.real * b, a.imaginary * b}; }
Complex timesI(Complex x) { return {-x.imaginary, x.real}; }
Complex overI(Complex x) { return {x.imaginary, -x.real}; }
Complex oneLike(Complex x) { return {scalar(1, x.real.dtype()), scalar(0, x.real.dtype())}; }
Complex choose(Tensor test, Complex a, Complex b) {
  return {where(test, a.real, b.real), where(test, a.imaginary, b.imaginary)};
}

Tensor magnitude(Complex x) { return hypotenuse(x.real, x.imaginary); }
Tensor angle(Complex x) { return map(Function::Atan2, {x.imaginary, x.real}); }
Tensor isZero(Complex x) { return equal(x.real, 0) & equal(x.imaginary, 0); }
Tensor areEqual(Operands x) {
  return equal(x[0].real, x[1].real) & equal(x[0].imaginary, x[1].imaginary);
}
Tensor log1p(Tensor x) { return map(Function::Log1p, {x}); }

/// Scales the divisor first, so that its square neither overflows nor vanishes.
Complex operator/(Complex a, Complex b) {
  Tensor scale = maximum(abs(b.real), abs(b.imaginary));
  Complex unit{b.real / scale, -b.imaginary / scale};
  Tensor size = square(unit.real) + square(unit.imaginary);
  Complex quotient = (a * unit).map([&](Tensor part) { return part / size; });
  return choose(equal(scale, 0), a, quotient).map([&](Tensor part) { return part / scale; });
}

Complex reciprocal(Complex x) { return oneLike(x) / x; }

Complex exponential(Complex x) {
  // A part may be finite where the magnitude is not, so a large one is applied in two factors.
  constexpr double split = 64;
  Tensor isLarge = x.real > split;
  Tensor size = exp(where(isLarge, x.real - split, x.real));
  Tensor rest = where(isLarge, std::exp(split), scalar(1, size.dtype()));
  return {size * cos(x.imaginary) * rest,
          where(equal(x.imaginary, 0), x.imaginary, size * sin(x.imaginary) * rest)};
}

Complex exponentialLessOne(Complex x) {
  return {map(Function::Expm1, {x.real}) * cos(x.imaginary) - 2 * square(sin(x.imaginary / 2)),
          exponential(x).imaginary};
}

Complex logarithm(Complex x) { return {log(magnitude(x)), angle(x)}; }

Complex logarithmOfOneMore(Complex x) {
  Complex plain = logarithm(x + 1);
  Tensor small = log1p(x.real * (x.real + 2) + square(x.imaginary)) / 2;
  return {where(magnitude(x) < 0.5, small, plain.real), plain.imaginary};
}

Complex root(Complex x) {
  Tensor larger = sqrt(magnitude(x) / 2 + abs(x.real) / 2);
  Tensor smaller = where(equal(larger, 0), 0, abs(x.imaginary) / (larger * 2));
  Tensor height = where(x.real >= 0, smaller, larger);
  // The sign of a zero says on which side of the branch cut a number lies.
  return {where(x.real >= 0, larger, smaller), where(hasSignBit(x.imaginary), -height, height)};
}

Complex hyperbolicSine(Complex x) {
  return {map(Function::Sinh, {x.real}) * cos(x.imaginary),
          map(Function::Cosh, {x.real}) * sin(x.imaginary)};
}

Complex hyperbolicCosine(Complex x) {
  return {map(Function::Cosh, {x.real}) * cos(x.imaginary),
          map(Function::Sinh, {x.real}) * sin(x.imaginary)};
}

/// The addition theorem, in a form in which nothing overflows or cancels.
Complex hyperbolicTangent(Complex x) {
  Tensor a = tanh(x.real);
  Tensor b = map(Function::Tan, {x.imaginary});
  Tensor divisor = 1 + square(a * b);
  return {a * (1 + square(b)) / divisor, b / square(map(Function::Cosh, {x.real})) / divisor};
}

// The inverse functions follow Kahan, "Branch Cuts for Complex Elementary Functions".

Complex arcSine(Complex x) {
  Complex a = root(x * -1 + 1);
  Complex b = root(x + 1);
  return {map(Function::Atan2, {x.real, (a * b).real}),
          map(Function::Asinh, {a.real * b.imaginary - a.imaginary * b.real})};
}

Complex arcCosine(Complex x) {
  return {2 * map(Function::Atan2, {root(x * -1 + 1).real, root(x + 1).real}),
          -arcSine(x).imaginary};
}

Complex areaCosine(Complex x) {
  Complex a = root(x + -1);
  Complex b = root(x + 1);
  return {map(Function::Asinh, {a.real * b.real + a.imaginary * b.imaginary}),
          2 * map(Function::Atan2, {a.imaginary, b.real})};
}

Complex areaTangent(Complex x) {
  return (logarithmOfOneMore(x) - logarithmOfOneMore(x * -1)) * 0.5;
}

Complex raise(Operands x, const Call &call) {
  std::optional<double> exponent =
      call.value(1).isNumber() ? call[1].uniformValue() : std::optional<double>();
  if (exponent == 2.0 || exponent == 3.0)
    return exponent == 2.0 ? x[0] * x[0] : x[0] * x[0] * x[0];
  // An error in the logarithm is multiplied by the exponent.
  auto wide = [](Complex z) { return z.map([](Tensor p) { return convert(p, DType::F64); }); };
  Complex power = exponential(wide(x[1]) * logarithm(wide(x[0])));
  power = choose(isZero(x[0]) & (x[1].real > 0), oneLike(power) * 0, power);
  return choose(isZero(x[1]), oneLike(power), power);
}

/// The first `arity` arguments, promoted to one dtype and widened as that is computed.
struct Promoted {
  Promoted(const Call &call, size_t arity) {
    Values parts;
    for (size_t position : llvm::seq(arity))
      parts.push_back(partOf(call.value(position), Part::Real));
    dtype = floatTypeOf(resultType(parts));
    for (size_t position : llvm::seq(arity))
      operands.push_back(complexAt(call, position, accumulatorOf(dtype)));
  }

  DType dtype;
  SmallVector<Complex, 3> operands;
};

void addComplexValued(Rules &rules, StringRef ops, size_t arity,
                      const std::function<Complex(Operands, const Call &)> &body) {
  rules.addOnComplex(ops, [=](const Call &call) {
    Promoted x(call, arity);
    return valueOf(body(x.operands, call).map([&](Tensor p) { return convert(p, x.dtype); }));
  });
}

void addRealValued(Rules &rules, StringRef ops, size_t arity, Tensor (*body)(Operands)) {
  rules.addOnComplex(ops, [=](const Call &call) {
    Promoted x(call, arity);
    Tensor result = body(x.operands);
    return Alias(isFloat(result.dtype()) ? convert(result, x.dtype) : result, std::nullopt);
  });
}

Complex timesArgument(Complex x, const Call &call, size_t position) {
  if (call.value(position).isComplex())
    return x * complexAt(call, position, x.real.dtype());
  return x.map([&](Tensor part) { return scaled(part, call.real(position, 1)); });
}

void addArithmetic(Rules &rules) {
  auto add = std::bind_front(addComplexValued, std::ref(rules));
  add("add.Tensor add.Scalar", 2,
      [](Operands x, const Call &call) { return x[0] + timesArgument(x[1], call, 2); });
  add("sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar", 2,
      [](Operands x, const Call &call) { return x[0] - timesArgument(x[1], call, 2); });
  add("rsub.Tensor rsub.Scalar", 2,
      [](Operands x, const Call &call) { return x[1] - timesArgument(x[0], call, 2); });
  add("mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar", 2,
      [](Operands x, const Call &) { return x[0] * x[1]; });
  add("div.Tensor div.Scalar true_divide.Tensor true_divide.Scalar", 2,
      [](Operands x, const Call &) { return x[0] / x[1]; });
  add("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", 2, raise);
  add("lerp.Tensor lerp.Scalar", 3,
      [](Operands x, const Call &) { return x[0] + x[2] * (x[1] - x[0]); });
  add("addcmul", 3,
      [](Operands x, const Call &call) { return x[0] + timesArgument(x[1], call, 3) * x[2]; });
  add("addcdiv", 3,
      [](Operands x, const Call &call) { return x[0] + timesArgument(x[1], call, 3) / x[2]; });
}

void addFunctions(Rules &rules) {
  using namespace std::numbers;
  auto add = [&](StringRef ops, Complex (*function)(Complex)) {
    addComplexValued(rules, ops, 1, [=](Operands x, const Call &) { return function(x[0]); });
  };
  add("reciprocal", reciprocal);
  add("square", [](Complex x) { return x * x; });
  add("sqrt prims.sqrt", root);
  add("rsqrt", [](Complex x) { return reciprocal(root(x)); });
  add("sgn", [](Complex x) {
    return x.map([&](Tensor part) { return where(isZero(x), 0, part / magnitude(x)); });
  });
  add("exp", exponential);
  add("exp2", [](Complex x) { return exponential(x * ln2); });
  add("expm1", exponentialLessOne);
  add("sigmoid", [](Complex x) { return reciprocal(exponential(x * -1) + 1); });
  add("log", logarithm);
  add("log2", [](Complex x) { return logarithm(x) * log2e; });
  add("log10", [](Complex x) { return logarithm(x) * log10e; });
  add("log1p", logarithmOfOneMore);
  add("sinh", hyperbolicSine);
  add("cosh", hyperbolicCosine);
  add("tanh", hyperbolicTangent);
  add("sin", [](Complex x) { return overI(hyperbolicSine(timesI(x))); });
  add("cos", [](Complex x) { return hyperbolicCosine(timesI(x)); });
  add("tan", [](Complex x) { return overI(hyperbolicTangent(timesI(x))); });
  add("asin", arcSine);
  add("acos", arcCosine);
  add("atan", [](Complex x) { return overI(areaTangent(timesI(x))); });
  add("asinh", [](Complex x) { return overI(arcSine(timesI(x))); });
  add("acosh", areaCosine);
  add("atanh", areaTangent);
}

Tensor isInfinite(Operands x) {
  return equal(abs(x[0].real), infinity) | equal(abs(x[0].imaginary), infinity);
}
Tensor hasNaN(Operands x) { return isNaN(x[0].real) | isNaN(x[0].imaginary); }

/// The real rule `op`, with `first` as its first argument.
Value applyTo(StringRef op, const Value &first, Call call) {
  call.arguments[0] = first;
  return aten::apply(("aten." + op).str(), call.arguments);
}

/// Multiplies the magnitudes by `op`, and adds the angles by `sum`.
Value productOf(StringRef op, StringRef sum, size_t dtypePosition, Call call) {
  DType dtype = call.has(dtypePosition) ? complexTypeAt(call, dtypePosition).value_or(DType::Bool)
                                        : complexAt(call, 0).real.dtype();
  check(isFloat(dtype), "a product of complex numbers must be complex");
  Complex x = complexAt(call, 0, DType::F64);
  call.arguments.resize(dtypePosition);
  Tensor size = applyTo(op, magnitude(x), call).tensor();
  Tensor turn = applyTo(sum, angle(x), call).tensor();
  return valueOf({convert(size * cos(turn), dtype), convert(size * sin(turn), dtype)});
}

void addReductions(Rules &rules) {
  for (StringRef op : llvm::split("linalg_vector_norm linalg_norm norm.Scalar norm.ScalarOpt_dim "
                                  "linalg_matrix_norm.str_ord",
                                  ' '))
    rules.addOnComplex(op, [=](const Call &call) {
      bool isOfMatrix = op == "linalg_norm" && call.has(1) && call.integers(2).size() != 1 &&
                        complexAt(call, 0).real.rank() > 1;
      check(!isOfMatrix && (op != "linalg_matrix_norm.str_ord" || call.text(1, "fro") == "fro"),
            "of a complex matrix's norms, only 'fro' is supported");
      return applyTo(op, apply("aten.abs", call.value(0)), call);
    });
  for (StringRef op : llvm::split("any any.dim any.dims all all.dim all.dims nonzero count_nonzero "
                                  "count_nonzero.dim_IntList logical_not",
                                  ' '))
    rules.addOnComplex(
        op, [=](const Call &call) { return applyTo(op, ~isZero(complexAt(call, 0)), call); });
  for (StringRef overload : {"", ".dim", ".correction"}) {
    auto variance = [=](const Call &call) {
      Complex parts = complexAt(call, 0).map(
          [&](Tensor part) { return applyTo(("var" + overload).str(), part, call).tensor(); });
      return parts.real + parts.imaginary;
    };
    rules.addOnComplex(("var" + overload).str(), variance);
    rules.addOnComplex(("std" + overload).str(),
                       [=](const Call &call) { return sqrt(variance(call)); });
  }
  rules.addOnComplex("prod", std::bind_front(productOf, "prod", "sum", 1));
  rules.addOnComplex("prod.dim_int",
                     std::bind_front(productOf, "prod.dim_int", "sum.dim_IntList", 3));
  rules.addOnComplex("cumprod", std::bind_front(productOf, "cumprod", "cumsum", 2));
}

} // namespace

void addComplexPointwiseRules(Rules &rules) {
  addArithmetic(rules);
  addFunctions(rules);
  addReductions(rules);
  auto add = std::bind_front(addRealValued, std::ref(rules));
  add("abs absolute", 1, [](Operands x) { return magnitude(x[0]); });
  add("angle", 1, [](Operands x) { return angle(x[0]); });
  add("eq.Tensor eq.Scalar", 2, areEqual);
  add("ne.Tensor ne.Scalar", 2, [](Operands x) { return ~areEqual(x); });
  add("isnan", 1, hasNaN);
  add("isinf", 1, isInfinite);
  add("isfinite", 1, [](Operands x) { return ~(hasNaN(x) | isInfinite(x)); });
}

} // namespace tenon::aten
