/// Making complex tensors, and taking them apart.

#include "frontend/aten/Complex.h"

#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

Value viewOfPart(const Value &x, Part part) {
  if (!x.isComplex())
    return partOf(x, part);
  Alias view = partOf(x, part).alias();
  // Parts that were copied apart are dense, which PyTorch's never are.
  if (x.parts()[0].alias().storage != x.parts()[1].alias().storage)
    view.layout.reset();
  return view;
}

Value conjugate(const Call &call, bool isView) {
  if (!call.value(0).isComplex())
    return call.value(0);
  Complex x = complexAt(call, 0);
  Value result = valueOf({x.real, -x.imaginary});
  if (isView)
    for (const Value &part : call.value(0).parts())
      result.parts()[0].alias().storage->mayShare(part.alias(), "conj() is a copy in Tenon");
  return result;
}

Value contiguousPairs(const Call &call) {
  const Value &x = call.value(0);
  std::optional<Axes> order = orderOfFormat(call.integer(1, 0), x.parts()[0].alias());
  if (!order || !Memory::current().tracksLayouts)
    return x;
  order->push_back(std::ssize(*order));
  return viewAsComplex(contiguous(viewAsReal(x), *order));
}

Values forgetStrides(const Call &call) {
  for (const Value &part : call.value(0).parts())
    apply(*Rules::all().find("tenon.forget_strides"), {part});
  return {};
}

} // namespace

void addComplexRules(Rules &rules) {
  rules.add("Complex.float_float", [](const Call &call) {
    return Value::ofComplex(Value::ofElement(call.scalar(0, DType::F64)),
                            Value::ofElement(call.scalar(1, DType::F64)));
  });
  rules.add("complex", Strides::Given,
            [](const Call &call) { return valueOf({call[0], call[1]}); });
  rules.add("polar", Strides::Given, [](const Call &call) {
    return valueOf({call[0] * cos(call[1]), call[0] * sin(call[1])});
  });
  rules.add("view_as_complex", Strides::Given,
            [](const Call &call) { return viewAsComplex(call.alias(0)); });
  rules.addOnComplex("view_as_real", [](const Call &call) { return viewAsReal(call.value(0)); });
  rules.addOnComplex("real",
                     [](const Call &call) { return viewOfPart(call.value(0), Part::Real); });
  rules.addOnComplex("imag",
                     [](const Call &call) { return viewOfPart(call.value(0), Part::Imaginary); });
  rules.addOnComplex("conj _conj", [](const Call &call) { return conjugate(call, true); });
  rules.addOnComplex("conj_physical _conj_physical",
                     [](const Call &call) { return conjugate(call, false); });
  rules.addOnComplex("contiguous", contiguousPairs);
  rules.addOnComplex("::tenon.forget_strides", forgetStrides);
  rules.addOnComplex("is_complex",
                     [](const Call &call) { return Value::ofBool(call.value(0).isComplex()); });
  rules.addOnComplex("prim.dtype", [](const Call &call) {
    // `torch.ScalarType` lists the complex types in the order of their parts' types.
    constexpr int64_t distance = 3;
    return Value::ofInteger(scalarTypeOf(complexAt(call, 0).real.dtype()) + distance);
  });
  rules.addOnComplex("is_floating_point", [](const Call &) { return Value::ofBool(0); });
}

} // namespace tenon::aten
