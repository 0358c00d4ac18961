#include "Graph.h"

namespace tenon::test {
namespace {

using enum Function;

/// A few units in the last place, as `Functions.def` promises.
constexpr double libraryRoundings = 6;

/// A function on an interval in which it is well conditioned.
struct Smooth {
  Function function;
  double low, high;
  double largestValue, largestSlope;
};

const Smooth common[] = {{Tanh, -16, 16, 1, 1},
                         {Erf, -16, 16, 1, 1.2},
                         {Exp, -16, 1, 2.8, 2.8},
                         {Log, 0.5, 16, 2.8, 2},
                         {Sqrt, 0.25, 16, 4, 1}};
const Smooth rare[] = {
    {Expm1, -16, 1, 1.8, 2.8},     {Log1p, -0.5, 16, 2.9, 2},    {Sin, -16, 16, 1, 1},
    {Cos, -16, 16, 1, 1},          {Tan, -1, 1, 1.6, 3.5},       {Asin, -0.75, 0.75, 0.9, 1.6},
    {Acos, -0.75, 0.75, 2.5, 1.6}, {Atan, -16, 16, 1.6, 1},      {Sinh, -1, 1, 1.2, 1.6},
    {Cosh, -1, 1, 1.6, 1.2},       {Asinh, -16, 16, 3.5, 1},     {Acosh, 1.25, 16, 3.5, 1.4},
    {Erfc, -16, 16, 2, 1.2},       {Atanh, -0.75, 0.75, 1, 2.3}, {Lgamma, 0.5, 4, 1.8, 2}};

void smoothFunction(Graph &graph) {
  Bounded x = graph.pick({.isFloat = true});
  Smooth smooth = graph.random.oneIn(4) ? graph.random.pick(rare) : graph.random.pick(common);
  Tensor argument = x.tensor;
  if (smooth.low > -x.magnitude)
    argument = maximum(argument, smooth.low);
  if (smooth.high < x.magnitude)
    argument = minimum(argument, smooth.high);
  graph.add(rounded(map(smooth.function, {argument}), smooth.largestValue,
                    x.error * smooth.largestSlope, libraryRoundings));
}

void floatArithmetic(Graph &graph) {
  Bounded a = graph.pick({.isFloat = true});
  DType dtype = a->dtype();
  Bounded b = graph.random.oneIn(4) ? Bounded{scalar(graph.random.between(-8, 8) / 4.0, dtype), 2}
                                    : graph.partner(a, dtype);
  if (graph.random.oneIn(2))
    std::swap(a, b);
  double error = a.error + b.error;
  auto positive = [&] { return maximum(abs(b.tensor), 1); };
  switch (Function function = graph.random.pick({Add, Add, Add, Sub, Mul, Mul, Div, Min, Max})) {
  case Add:
  case Sub:
    // One sum of exact values has one right answer.
    return graph.add(
        error == 0
            ? Bounded{map(function, {a.tensor, b.tensor}), a.magnitude + b.magnitude}
            : rounded(map(function, {a.tensor, b.tensor}), a.magnitude + b.magnitude, error));
  case Mul:
    return graph.add(rounded(a.tensor * b.tensor, a.magnitude * b.magnitude,
                             a.error * b.magnitude + b.error * a.magnitude));
  case Div:
    if (graph.random.oneIn(6))
      return graph.add(rounded(map(Atan2, {a.tensor, positive()}), 1.6, error, libraryRoundings));
    if (graph.random.oneIn(6))
      return graph.add(rounded(map(Pow, {positive(), graph.random.pick({-2.0, -0.5, 0.5, 0.75})}),
                               8, 2 * b.error, libraryRoundings));
    return graph.add(
        rounded(a.tensor / positive(), a.magnitude, a.error + a.magnitude * b.error, 2));
  default:
    return graph.add(mixed(map(function, {a.tensor, b.tensor}), a, b));
  }
}

void changeSign(Graph &graph) {
  Bounded x = graph.pick({});
  graph.add(
      x.moved(map(x->dtype() == DType::Bool ? Not : graph.random.pick({Neg, Abs}), {x.tensor})));
}

/// The functions that jump, and all those on integers.
void exactFunction(Graph &graph) {
  Bounded x = graph.pick({.isExact = true});
  DType dtype = x->dtype();
  Function function = Add;
  do
    function = isFloat(dtype) ? graph.random.pick({Floor, Ceil, Trunc, Round, Rem})
                              : graph.random.pick({Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or,
                                                   Xor, Not, ShiftLeft, ShiftRight});
  while (!infoOf(function).accepts(dtype));
  if (infoOf(function).arity == 1)
    return graph.add({map(function, {x.tensor}), x.magnitude + 1});
  Tensor other = graph.random.oneIn(2) ? constant(randomArray(graph.random, dtype, {}))
                                       : graph.partner(x, dtype, /*isExact=*/true).tensor;
  if (function == Div || function == Rem)
    other = where(equal(other, 0), 3, other);
  graph.add({map(function, {x.tensor, other}), x.magnitude});
}

Tensor comparison(Graph &graph, Bounded x) {
  Bounded a = x.error == 0 ? x : graph.partner(x, graph.anyDType(), /*isExact=*/true);
  Tensor b = graph.random.oneIn(2) ? scalar(1, a->dtype())
                                   : graph.operand(a->dtype(), a->shape(), true).tensor;
  return map(graph.random.pick({Less, LessEqual, Equal}), {a.tensor, b});
}

void compare(Graph &graph) { graph.add({comparison(graph, graph.pick({.isExact = true}))}); }

void choose(Graph &graph) {
  Bounded a = graph.pick({});
  Tensor test = graph.random.oneIn(3) ? graph.partner(a, DType::Bool).tensor : comparison(graph, a);
  Bounded b = graph.random.oneIn(2) ? Bounded{scalar(1, a->dtype()), 1}
                                    : graph.operand(a->dtype(), a->shape());
  graph.add(mixed(where(test, a.tensor, b.tensor), a, b));
}

void changeDType(Graph &graph) {
  DType dtype =
      graph.random.oneIn(2) ? graph.anyDType() : graph.random.pick({DType::I64, DType::F32});
  Bounded x = graph.pick({.isExact = !isFloat(dtype)});
  Tensor result = convert(x.tensor, dtype);
  if (!isFloat(x->dtype()))
    return graph.add({result, x->dtype() == DType::Bool ? 1 : INFINITY});
  graph.add(x.error == 0 ? x.moved(result) : rounded(result, x.magnitude, x.error));
}

void reinterpret(Graph &graph) {
  Bounded x = graph.pick({.isExact = true});
  if (x->dtype() == DType::Bool)
    return;
  // The sign of a zero is not exact.
  Tensor bits = isFloat(x->dtype()) ? abs(x.tensor) : x.tensor;
  for (DType dtype : {DType::I8, DType::U8, DType::U16, DType::I16, DType::I32, DType::U32,
                      DType::I64, DType::U64})
    if (dtype != x->dtype() && bytesOf(dtype) == bytesOf(x->dtype()))
      return graph.add({bitcast(bits, dtype)});
}

/// Masks by position, as attention does.
void usePositions(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  auto positions = [&](int64_t axis) {
    Dims shape(x->rank() - axis, 1);
    shape[0] = x->dim(axis);
    return reshape(iota(shape[0]), shape);
  };
  Tensor own = positions(graph.anyAxis(x));
  Tensor bound = graph.random.oneIn(2) ? positions(graph.anyAxis(x))
                                       : fromDim(floorDiv(x->dim(graph.anyAxis(x)), 2));
  graph.add(graph.random.oneIn(4) ? Bounded{own * 3 - bound}
                                  : x.moved(where(own <= bound, x.tensor, 0)));
}

/// Integer arithmetic on positions, which the builder may do on dims once it is fused.
void computePositions(Graph &graph) {
  DType dtype = graph.random.pick({DType::I64, DType::I64, DType::I32});
  Tensor rows = convert(unsqueeze(iota(graph.anyDim()), {1}), dtype);
  Tensor result = convert(iota(graph.anyDim()), dtype);
  for (int64_t count = graph.random.between(1, 4); count > 0; --count) {
    Function function = graph.random.pick({Add, Sub, Mul, Mul, Div, Rem, Min, Max});
    Tensor other = graph.random.pick(
        {rows, fromDim(graph.anyDim(), dtype), constant(randomArray(graph.random, dtype, {}))});
    if (function == Div || function == Rem)
      other = where(equal(other, 0), 3, other);
    result = map(function, {result, other});
  }
  graph.add({graph.random.oneIn(3) ? result < 0 : result});
}

} // namespace

const std::vector<Step> pointwiseSteps = {
    {smoothFunction, 8}, {floatArithmetic, 18}, {changeSign, 2},  {exactFunction, 5},
    {compare, 2},        {choose, 4},           {changeDType, 5}, {reinterpret, 1},
    {usePositions, 2},   {computePositions, 3}};

} // namespace tenon::test
