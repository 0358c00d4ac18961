#include "Graph.h"

namespace tenon::test {
namespace {

/// How many elements of an exact value are positive.
Tensor countPositive(Graph &graph) {
  Bounded x = graph.pick({.isExact = true});
  Tensor flags = reshape(convert(x.tensor > 0, DType::I64), {x->count()});
  return squeeze(reduce(Function::Add, flags, {0}), {0});
}

/// Slices to a length that comes from data.
void bindLength(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  int64_t axis = graph.anyAxis(x);
  Dim size = x->dim(axis);
  Dim length = bind(map(Function::Rem, {countPositive(graph), fromDim(size + 1)}));
  graph.limit(length, graph.largest(size));
  require(ge(length, 0), "{} is negative", length);
  require(le(length, size), "{} is above {}", length, size);
  graph.add(x.moved(slice(x.tensor, axis, graph.random.oneIn(2) ? 0 : size - length, length)));
}

/// A check that some runs fail.
void refuseOneSize(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  Dim size = x->dim(graph.anyAxis(x));
  Condition condition = ne(size, graph.random.pick({0, 1, 7, 17}));
  if (prove(condition) == Proof::Unknown)
    require(condition, "refused {} in {}", size, x->shape());
}

/// Takes a few steps from `start` in a region, and returns a value of its dtype and rank.
Bounded stepsFrom(Graph &graph, Bounded start, bool isExact) {
  std::vector<Bounded> outer = graph.values;
  graph.values.push_back(start);
  ++graph.depth;
  for (int64_t count = graph.random.between(0, 3); count > 0; --count)
    graph.step();
  --graph.depth;
  Bounded result = *llvm::find_if(llvm::reverse(graph.values), [&](const Bounded &value) {
    return value->dtype() == start->dtype() && value->rank() == start->rank() &&
           (!isExact || value.error == 0);
  });
  graph.values = outer;
  return result;
}

void branch(Graph &graph) {
  if (graph.depth >= 2)
    return;
  Bounded x = graph.pick({});
  Tensor condition = graph.random.oneIn(2) || x->rank() == 0
                         ? equal(countPositive(graph) & 1, 0)
                         : holds({le(x->dim(graph.anyAxis(x)), graph.random.pick({0, 1, 8, 16}))});
  Bounded bounds = x;
  Sizes largest(x->rank(), 0);
  auto build = [&] {
    Bounded result = stepsFrom(graph, x, /*isExact=*/false);
    bounds = mixed(x.tensor, bounds, result);
    for (auto [size, dim] : llvm::zip_equal(largest, result->shape()))
      size = std::max(size, graph.largest(dim));
    return Tensors{result.tensor, graph.random.oneIn(2) ? x.tensor : result.tensor};
  };
  Tensors results = ifElse(condition, build, build);
  for (Tensor result : llvm::reverse(results)) {
    for (auto [axis, dim] : llvm::enumerate(result.shape()))
      graph.limit(dim, std::max(largest[axis], graph.largest(x->dim(axis))));
    graph.add(bounds.moved(result));
  }
}

/// `x` padded or cropped to `shape`.
Tensor resized(Tensor x, ArrayRef<Dim> shape) {
  Dims high;
  for (auto [wanted, size] : llvm::zip_equal(shape, x.shape()))
    high.push_back(wanted - size);
  return pad(x, Dims(shape.size(), 0), high, scalar(0, x.dtype()));
}

/// Carries a value that may change shape, and its value from one round before.
void loop(Graph &graph) {
  if (graph.depth >= 2)
    return;
  constexpr int64_t mostRounds = 3;
  Bounded x = graph.pick({.largestCount = Graph::scalarLimit / 2});
  Tensor rounds = graph.random.oneIn(2) ? fromDim(min(graph.anyDim(), mostRounds))
                                        : countPositive(graph) & mostRounds;
  int64_t axis = x->rank() == 0 ? 0 : graph.anyAxis(x);
  int64_t growth = x->rank() == 0 ? 0 : graph.random.pick({0, 0, 1, 2, -1});
  auto limitSizes = [&](Tensor tensor) {
    for (auto [dim, first] : llvm::zip_equal(tensor.shape(), x->shape()))
      graph.limit(dim, graph.largest(first) + mostRounds * std::abs(growth));
  };

  // The error of a round is linear in that of its input, so one round bounds the next.
  bool isExact = !isFloat(x->dtype()) || (x.error == 0 && graph.random.oneIn(3));
  Bounded entering = {{},
                      std::max(x.magnitude, 2.0),
                      isExact ? 0 : std::max(x.error, 64 * epsilonOf(accumulatorOf(x->dtype())))};
  double gain = 1;
  int64_t seed = graph.random.bits();
  auto body = [&](ArrayRef<Tensor> carried) {
    graph.random = Random(seed);
    limitSizes(carried[2]);
    limitSizes(carried[3]);
    graph.values.push_back(entering.moved(carried[3]));
    Bounded next = stepsFrom(graph, entering.moved(carried[2]), isExact);
    graph.values.pop_back();
    if (!isExact)
      gain = std::max(gain, next.error / entering.error);
    Tensor result = next.tensor;
    if (isFloat(x->dtype()) && next.magnitude > entering.magnitude)
      result = minimum(maximum(result, -2), 2);
    Dims shape = carried[2].shape();
    if (growth != 0)
      shape[axis] = max(shape[axis] + growth, 0);
    Tensor round = carried[1] + 1;
    return Tensors{round < rounds, round, resized(result, shape), carried[2]};
  };
  Tensors results = whileLoop({rounds > 0, fromDim(0), x.tensor, x.tensor}, body);
  entering.error *= std::pow(gain, mostRounds);
  for (Tensor result : {results[3], results[2]}) {
    limitSizes(result);
    graph.add(entering.moved(result));
  }
}

} // namespace

const std::vector<Step> controlSteps = {
    {bindLength, 3}, {refuseOneSize, 1}, {branch, 4}, {loop, 4}};

} // namespace tenon::test
