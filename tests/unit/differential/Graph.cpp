#include "Graph.h"

namespace tenon::test {

using enum DType;

double epsilonOf(DType dtype) {
  return dtype == F64    ? 0x1p-52
         : dtype == F32  ? 0x1p-23
         : dtype == F16  ? 0x1p-10
         : dtype == BF16 ? 0x1p-7
                         : 0;
}

Bounded rounded(Tensor tensor, double magnitude, double error, double roundings) {
  // Halves are computed in f32, and round once.
  DType dtype = tensor.dtype();
  double relative = roundings * epsilonOf(accumulatorOf(dtype));
  return {tensor, magnitude,
          error + magnitude * (relative + (isHalf(dtype) ? epsilonOf(dtype) : 0))};
}

Bounded mixed(Tensor tensor, Bounded a, Bounded b) {
  return {tensor, std::max(a.magnitude, b.magnitude), std::max(a.error, b.error)};
}

Bounded meanOf(Tensor sum, Bounded term, int64_t count) {
  if (!isFloat(sum.dtype()))
    return {sum};
  // Equal terms all round the same way, so the error grows with their number.
  Bounded total = rounded(sum, term.magnitude, term.error, 2 + count / 4.0);
  return rounded(sum * (1.0 / std::max<int64_t>(count, 1)), total.magnitude, total.error);
}

Array randomArray(Random &random, DType dtype, ArrayRef<int64_t> shape, double magnitude) {
  Array array = Array::zeros(dtype, shape);
  // Few distinct values make ties.
  bool isCoarse = random.oneIn(3);
  for (int64_t index : llvm::seq(array.count())) {
    if (isFloat(dtype))
      array.setReal(index,
                    magnitude * (isCoarse ? random.between(-4, 4) / 4.0 : random.real(-1, 1)));
    else if (dtype == Bool)
      array.setInteger(index, random.oneIn(2));
    else
      array.setInteger(index, isCoarse || !random.oneIn(8) ? random.between(-9, 9) : random.bits());
  }
  return array;
}

Graph::Graph(int64_t seed, std::vector<Input> &inputs, ArrayRef<Tensor> arguments)
    : random(seed), samples(6), inputs(inputs), arguments(arguments) {
  for (auto [index, sample] : llvm::enumerate(samples))
    for (const char *name : {"a", "b", "c"})
      sample[Dim::symbol(name)] = index == 0   ? random.pick({0, 0, 1, 2, 17})
                                  : index == 1 ? random.pick({1, 1, 2, 3})
                                  : name[0] == 'c'
                                      ? random.between(1, 5)
                                      : random.pick({1, 2, 7, 8, 15, 16, 17, 33, 64, 70});
  // Defines the symbols, whether or not another input has them.
  nextInput(U8, {Dim::symbol("a"), Dim::symbol("b"), Dim::symbol("c")});
}

void Graph::step() {
  std::vector<Step> choices;
  for (const auto *family :
       {&pointwiseSteps, &viewSteps, &reductionSteps, &contractionSteps, &bodySteps, &controlSteps})
    for (Step step : *family)
      choices.insert(choices.end(), step.weight, step);
  random.pick(choices).take(*this);
}

void Graph::add(Bounded value) {
  if (!isFloat(value->dtype()))
    value = {value.tensor};
  if (value.magnitude > 16)
    value = {minimum(maximum(value.tensor, -4), 4), 4, value.error};
  if (value.error <= std::max(2e-3, 32 * epsilonOf(value->dtype())) && value->rank() <= 5 &&
      fits(value->shape()))
    values.push_back(value);
}

//===--- Operands
//------------------------------------------------------------------------------===//

Bounded Graph::pick(Wish wish) {
  for (const Bounded &value : llvm::reverse(values))
    if (value->rank() >= wish.minimumRank && (!wish.isFloat || isFloat(value->dtype())) &&
        (!wish.isExact || value.error == 0) && fits(value->shape(), wish.largestCount) &&
        !random.oneIn(4))
      return value;
  int64_t rank = std::max<int64_t>(wish.minimumRank, random.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 4}));
  DType dtype = wish.isFloat ? floatDType() : anyDType();
  return values.emplace_back(input(dtype, anyShape(rank, wish.largestCount / 2)));
}

Bounded Graph::input(DType dtype, ArrayRef<Dim> shape) {
  Dims declared, available;
  for (Dim dim : shape) {
    available.push_back(dependsOnInputs(dim) ? dim : 1);
    dim = available.back();
    // The symbols from `newSymbol` have no other definition.
    bool isPlain =
        dim.constant() || (dim.isSymbol() && (dim.name()[0] == 'e' || !random.oneIn(12)));
    declared.push_back(isPlain ? dim : newSymbol([&](auto &at) { return sizeIn(at, dim); }));
  }
  return {broadcastTo(withShape(nextInput(dtype, declared), available), shape), 2};
}

Tensor Graph::nextInput(DType dtype, const Dims &shape) {
  size_t position = inputsUsed++;
  if (position < inputs.size() && inputs[position].dtype == dtype &&
      inputs[position].shape == shape)
    return arguments[position];
  inputs.resize(position);
  inputs.push_back({tenon::format("x{0}", position), dtype, shape});
  throw MissingInput();
}

Bounded Graph::operand(DType dtype, ArrayRef<Dim> shape, bool isExact) {
  for (const Bounded &value : llvm::reverse(values))
    if (value->dtype() == dtype && ArrayRef<Dim>(value->shape()) == shape &&
        (!isExact || value.error == 0) && random.oneIn(3))
      return value;
  Sizes sizes;
  for (Dim dim : shape)
    if (dim.constant())
      sizes.push_back(*dim.constant());
  if (sizes.size() == shape.size() && !random.oneIn(3))
    return {constant(randomArray(random, dtype, sizes)), 2};
  return input(dtype, shape);
}

Bounded Graph::partner(Bounded x, DType dtype, bool isExact) {
  Dims own = x->shape(), shape;
  for (const Bounded &value : llvm::reverse(values))
    if (value->dtype() == dtype && (!isExact || value.error == 0) &&
        alwaysBroadcasts(own, value->shape()) && random.oneIn(3))
      return value;
  for (Dim dim : ArrayRef(own).drop_front(random.oneIn(2) ? 0 : random.between(0, own.size()))) {
    auto eitherSize = [&](const Sample &at) {
      int64_t size = sizeIn(at, dim);
      return size == 1 ? random.pick({0, 1, 1, 3}) : random.oneIn(3) ? 1 : size;
    };
    shape.push_back(random.oneIn(5)                           ? Dim(1)
                    : dependsOnInputs(dim) && random.oneIn(4) ? newSymbol(eitherSize)
                                                              : dim);
  }
  return operand(dtype, shape, isExact);
}

DType Graph::anyDType() {
  return random.oneIn(4) ? random.pick({Bool, Bool, I8, U8, I16, U16, I32, I32, U32, I64, I64, U64})
                         : floatDType();
}

DType Graph::floatDType() { return random.oneIn(6) ? random.pick({F64, F16, BF16}) : F32; }

//===--- Sizes
//---------------------------------------------------------------------------------===//

Dim Graph::anyDim() {
  if (random.oneIn(2))
    return Dim::symbol(random.pick({"a", "a", "b", "b", "c"}));
  return random.oneIn(60) ? 0 : random.pick({1, 2, 3, 4, 4, 6, 8, 12, 16, 17, 24, 32, 48, 64, 100});
}

Dims Graph::anyShape(int64_t rank, int64_t largestCount) {
  Dims shape;
  do {
    shape.clear();
    for (int64_t axis = 0; axis < rank; ++axis)
      shape.push_back(anyDim());
  } while (!fits(shape, largestCount));
  return shape;
}

bool Graph::dependsOnInputs(Dim dim) const {
  return llvm::all_of(dim.symbols(), [&](Dim symbol) { return samples[0].contains(symbol); });
}

int64_t Graph::sizeIn(const Sample &sample, Dim dim, bool atLimits) const {
  int64_t size = evaluate(dim, [&](Dim symbol) {
    return sample.lookup_or(symbol, atLimits ? limits.lookup_or(symbol, 70) : 0);
  });
  // A dim of a branch means nothing in the runs that take the other.
  return std::max<int64_t>(size, 0);
}

Dim Graph::newSymbol(function_ref<int64_t(const Sample &)> size) {
  Dim symbol = Dim::symbol(tenon::format("e{0}", samples[0].size()));
  for (Sample &sample : samples)
    sample.try_emplace(symbol, size(sample));
  return symbol;
}

int64_t Graph::largest(Dim dim) const {
  int64_t size = 0;
  for (const Sample &sample : samples)
    size = std::max({size, sizeIn(sample, dim), sizeIn(sample, dim, /*atLimits=*/false)});
  return size;
}

bool Graph::isAtLeast(Dim dim, int64_t size) const {
  auto isEnough = [&](const Sample &sample) { return sizeIn(sample, dim) >= size; };
  return proves(ge(dim, size)) || (dependsOnInputs(dim) && llvm::all_of(samples, isEnough));
}

bool Graph::fits(ArrayRef<Dim> shape, int64_t limit) const {
  // An axis of size 0 may be padded or reduced away, so it counts as 1.
  return llvm::all_of(samples, [&](const Sample &sample) {
    double count = 1;
    for (Dim dim : shape)
      count *= std::max({sizeIn(sample, dim), sizeIn(sample, dim, false), int64_t{1}});
    return count <= limit;
  });
}

void Graph::limit(Dim dim, int64_t size) {
  if (dim.isSymbol() && !dependsOnInputs(dim))
    limits.try_emplace(dim, size);
}

bool Graph::alwaysBroadcasts(ArrayRef<Dim> a, ArrayRef<Dim> b) const {
  Dims shape(a.size() > b.size() ? a : b);
  for (auto [x, y, both] : llvm::zip(llvm::reverse(a), llvm::reverse(b), llvm::reverse(shape))) {
    if (x != y && x != 1 && y != 1)
      return false;
    both = x == 1 ? y : x;
  }
  return fits(shape);
}

} // namespace tenon::test
