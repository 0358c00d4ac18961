#include "frontend/aten/Complex.h"

namespace tenon::aten {
namespace {

Values paired(ArrayRef<Value> reals, ArrayRef<Value> imaginaries) {
  Values values;
  for (auto [real, imaginary] : llvm::zip(reals, imaginaries))
    values.push_back(real.isList()
                         ? Value::ofList(paired(real.list().items, imaginary.list().items))
                     : real.isTensor() ? Value::ofComplex(real, imaginary)
                                       : real);
  return values;
}

} // namespace

Value partOf(const Value &value, Part part) {
  if (value.isList())
    return Value::ofList(llvm::map_to_vector<4>(
        value.list().items, [&](const Value &item) { return partOf(item, part); }));
  if (value.isComplex())
    return value.parts()[static_cast<size_t>(part)];
  return part == Part::Real ? value : full(value.tensor().shape(), 0, value.dtype());
}

Complex complexAt(const Call &call, size_t position, std::optional<DType> dtype) {
  Complex x{partOf(call.value(position), Part::Real).tensor(),
            partOf(call.value(position), Part::Imaginary).tensor()};
  return dtype ? x.map([&](Tensor part) { return convert(part, *dtype); }) : x;
}

Value valueOf(Complex x) {
  check(isFloat(x.real.dtype()) && x.real.dtype() == x.imaginary.dtype(),
        "the parts of a complex tensor must be floats of one dtype");
  Dims shape = broadcastShapes(x.real.shape(), x.imaginary.shape());
  // PyTorch interleaves the parts, so neither has strides that could be told here.
  return Value::ofComplex(Alias(broadcastTo(x.real, shape), std::nullopt),
                          Alias(broadcastTo(x.imaginary, shape), std::nullopt));
}

Rules::Build partwise(const Rule &rule) {
  return [=](const Call &call) {
    auto on = [&](Part part) {
      Call each = call;
      for (Value &argument : each.arguments)
        if (argument.isComplex() || &argument == &each.arguments.front())
          argument = partOf(argument, part);
      return apply(rule, each);
    };
    return paired(on(Part::Real), on(Part::Imaginary));
  };
}

} // namespace tenon::aten
