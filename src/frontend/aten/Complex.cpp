#include "frontend/aten/Complex.h"

#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// The complex results of a rule, from those for each part. A tensor that was made after `start`
/// gets the memory of a complex one.
Values paired(ArrayRef<Value> reals, ArrayRef<Value> imaginaries, int64_t start) {
  Values values;
  for (auto [real, imaginary] : llvm::zip(reals, imaginaries)) {
    if (real.isList())
      values.push_back(Value::ofList(paired(real.list().items, imaginary.list().items, start)));
    else if (!real.isTensor())
      values.push_back(real);
    else if (imaginary.alias().storage->birth < start)
      values.push_back(Value::ofComplex(real, imaginary));
    else if (const Alias &x = real.alias(); x.layout)
      values.push_back(valueOf({x.read(), imaginary.tensor()}, x.layout->order(x.shape())));
    else
      values.push_back(valueOf({x.read(), imaginary.tensor()}));
  }
  return values;
}

} // namespace

Value partOf(const Value &value, Part part) {
  if (value.isList())
    return Value::ofList(llvm::map_to_vector<4>(
        value.list().items, [&](const Value &item) { return partOf(item, part); }));
  if (value.isComplex())
    return value.parts()[static_cast<size_t>(part)];
  if (part == Part::Real || value.isNone())
    return value;
  return value.isNumber() ? Value::ofInteger(0) : full(value.alias().shape(), 0, value.dtype());
}

Complex complexAt(const Call &call, size_t position, std::optional<DType> dtype) {
  Tensor real = partOf(call.value(position), Part::Real).tensor();
  Complex x{real, partOf(call.value(position), Part::Imaginary).tensor()};
  return x.map([&](Tensor part) { return convert(part, dtype.value_or(real.dtype())); });
}

std::optional<DType> complexTypeAt(const Call &call, size_t position) {
  constexpr std::pair<int64_t, DType> complexTypes[] = {{9, DType::F32}, {10, DType::F64}};
  for (auto [number, part] : complexTypes)
    if (call.integer(position, 0) == number)
      return part;
  return std::nullopt;
}

Value valueOf(Complex x, std::optional<Axes> order) {
  check(isFloat(x.real.dtype()) && x.real.dtype() == x.imaginary.dtype(),
        "the parts of a complex tensor must be floats of one dtype");
  Dims shape = broadcastShapes(x.real.shape(), x.imaginary.shape());
  x = x.map([&](Tensor part) { return broadcastTo(part, shape); });
  if (!Memory::current().tracksLayouts)
    return Value::ofComplex(x.real, x.imaginary);
  if (order)
    order->push_back(std::ssize(shape));
  return viewAsComplex(Alias(stack({x.real, x.imaginary}, -1), order));
}

Value viewAsComplex(const Alias &pairs) {
  check(isFloat(pairs.dtype()), "it needs floats");
  require(eq(pairs.read().dim(-1), 2), "the last axis of {} must have size 2", pairs.shape());
  return Value::ofComplex(selected(pairs, -1, 0), selected(pairs, -1, 1));
}

Alias viewAsReal(const Value &x) {
  const Alias &real = x.parts()[0].alias();
  const Alias &imaginary = x.parts()[1].alias();
  if (Memory::current().tracksLayouts && real.storage == imaginary.storage)
    return real.pairedWith(imaginary);
  Alias pairs(stack({real.read(), imaginary.read()}, -1), std::nullopt);
  for (const Alias &part : {real, imaginary})
    pairs.storage->mayShare(part, "Tenon has copied the parts of a complex tensor apart");
  return pairs;
}

Values applyPartwise(const Rule &rule, const Call &call, ArrayRef<size_t> positions) {
  int64_t start = rule.strides == Strides::View ? INT64_MAX : Memory::current().tick();
  auto on = [&](Part part) {
    Call each = call;
    for (auto [position, argument] : llvm::enumerate(each.arguments))
      if (llvm::is_contained(positions, position))
        argument = partOf(argument, part);
      else if (argument.isComplex())
        argument = partOf(argument, Part::Real).alias();
    return apply(rule, each);
  };
  Values reals = on(Part::Real);
  return paired(reals, on(Part::Imaginary), start);
}

} // namespace tenon::aten
