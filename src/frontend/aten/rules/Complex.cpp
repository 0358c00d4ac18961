/// Complex tensors, which exist inside a model as their real and imaginary parts.

#include "frontend/aten/Complex.h"

#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon::aten {
namespace {

/// A rule on the first `arity` arguments, which are promoted to one complex dtype.
Rules::Build arithmetic(size_t arity, std::function<Value(ArrayRef<Complex>, const Call &)> body) {
  return [=](const Call &call) -> Values {
    Values parts;
    for (size_t position : llvm::seq(arity))
      parts.push_back(partOf(call.value(position), Part::Real));
    DType dtype = floatTypeOf(resultType(parts));
    SmallVector<Complex, 2> operands;
    for (size_t position : llvm::seq(arity))
      operands.push_back(complexAt(call, position, dtype));
    return body(operands, call);
  };
}

Value sumOf(ArrayRef<Complex> x, const Call &call, double sign) {
  double factor = sign * call.real(2, 1);
  return valueOf(
      {x[0].real + scaled(x[1].real, factor), x[0].imaginary + scaled(x[1].imaginary, factor)});
}

Complex conjugate(Complex x) { return {x.real, -x.imaginary}; }

Tensor squaredMagnitude(Complex x) { return square(x.real) + square(x.imaginary); }

Complex polar(Tensor magnitude, Tensor angle) {
  return {magnitude * cos(angle), magnitude * sin(angle)};
}

Values viewAsComplex(const Call &call) {
  const Alias &x = call.alias(0);
  check(isFloat(x.dtype()), "it needs floats");
  require(eq(call[0].dim(-1), 2), "the last axis of {} must have size 2", x.shape());
  return Value::ofComplex(selected(x, -1, 0), selected(x, -1, 1));
}

Values viewAsReal(const Call &call) {
  Values parts{partOf(call.value(0), Part::Real), partOf(call.value(0), Part::Imaginary)};
  Value result = stack({parts[0].tensor(), parts[1].tensor()}, -1);
  for (const Value &part : parts)
    result.alias().storage->mayShare(part.alias(), "Tenon keeps a complex tensor's parts apart");
  return result;
}

} // namespace

void addComplexRules(Rules &rules) {
  rules.add("view_as_complex", Strides::Given, viewAsComplex);
  rules.add("complex", [](const Call &call) { return valueOf({call[0], call[1]}); });
  rules.add("polar", [](const Call &call) { return valueOf(polar(call[0], call[1])); });

  rules.addOnComplex("view_as_real", viewAsReal);
  rules.addOnComplex("real", [](const Call &call) { return partOf(call.value(0), Part::Real); });
  rules.addOnComplex("imag",
                     [](const Call &call) { return partOf(call.value(0), Part::Imaginary); });
  rules.addOnComplex("conj _conj conj_physical _conj_physical", [](const Call &call) {
    const Value &x = call.value(0);
    return x.isComplex() ? valueOf(conjugate(complexAt(call, 0))) : x;
  });

  using Operands = ArrayRef<Complex>;
  auto add = [&](StringRef ops, size_t arity, auto body) {
    rules.addOnComplex(ops, arithmetic(arity, body));
  };
  add("add.Tensor add.Scalar", 2, [](Operands x, const Call &call) { return sumOf(x, call, 1); });
  add("sub.Tensor sub.Scalar", 2, [](Operands x, const Call &call) { return sumOf(x, call, -1); });
  add("mul.Tensor mul.Scalar", 2, [](Operands x, const Call &) { return valueOf(x[0] * x[1]); });
  add("div.Tensor div.Scalar", 2, [](Operands x, const Call &) {
    return valueOf(
        (x[0] * conjugate(x[1])).map([&](Tensor part) { return part / squaredMagnitude(x[1]); }));
  });
  add("exp", 1,
      [](Operands x, const Call &) { return valueOf(polar(exp(x[0].real), x[0].imaginary)); });
  add("abs", 1, [](Operands x, const Call &) { return hypotenuse(x[0].real, x[0].imaginary); });
  add("angle", 1,
      [](Operands x, const Call &) { return map(Function::Atan2, {x[0].imaginary, x[0].real}); });

  // These are linear, and so work on each part. So do all views.
  for (StringRef op :
       llvm::split("cat stack clone contiguous flip roll repeat index.Tensor index_select neg sum "
                   "sum.dim_IntList mean mean.dim fft_fftshift fft_ifftshift size size.int "
                   "sym_size.int numel dim",
                   ' '))
    rules.addOnComplex(op, partwise(*rules.find(("aten." + op).str())));
}

} // namespace tenon::aten
