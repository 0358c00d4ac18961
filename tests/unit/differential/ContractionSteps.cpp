#include "Graph.h"

namespace tenon::test {
namespace {

/// What the interpreter multiplies in some tens of milliseconds.
constexpr int64_t productLimit = 30000000;

/// A left operand: an earlier value, or an input that may be deep enough for several blocks.
Bounded leftOperand(Graph &graph, int64_t minimumRank) {
  Bounded x = graph.pick({.minimumRank = minimumRank, .isFloat = !graph.random.oneIn(10)});
  if (graph.random.oneIn(3) || x->dtype() == DType::Bool) {
    int64_t depth = graph.random.pick({1, 3, 16, 40, 64, 130, 513, 700, 1100});
    Dims shape =
        graph.anyShape(minimumRank - 1 + graph.random.oneIn(3), Graph::elementLimit / depth);
    shape.push_back(depth);
    return graph.input(graph.floatDType(), shape);
  }
  return x;
}

/// Independent weights around 0, whose sums with `x` stay near the magnitude of `x`.
Tensor weightsFor(Graph &graph, Bounded x, ArrayRef<Dim> shape, int64_t depth) {
  double scale = 1 / std::sqrt(std::max<int64_t>(depth, 1));
  Sizes sizes;
  for (Dim dim : shape)
    if (dim.constant())
      sizes.push_back(*dim.constant());
  if (sizes.size() == shape.size() && !graph.random.oneIn(3))
    return constant(randomArray(graph.random, x->dtype(), sizes, scale));
  Tensor weights = graph.input(x->dtype(), shape).tensor;
  // An input repeats along a dim that the program defines, and its sums then do not cancel.
  auto isInput = [](Dim symbol) { return Builder::current().facts().isInput(symbol); };
  if (!llvm::all_of(product(shape).symbols(), isInput))
    scale *= scale;
  return isFloat(x->dtype()) ? weights * std::exp2(std::floor(std::log2(scale / 2))) : weights;
}

/// The bounds are statistical: the worst case is so far off that it would hide a lost term.
Bounded weighted(Tensor sums, Bounded x, int64_t depth) {
  return rounded(sums, 3 * x.magnitude, 3 * x.error, 4 + std::sqrt(depth));
}

/// Often adds a bias and an activation, for the kernel to fuse.
void addWithEpilogue(Graph &graph, Bounded y) {
  if (graph.random.oneIn(2)) {
    Bounded bias = graph.operand(y->dtype(), {y->dim(-1)});
    y = rounded(y.tensor + bias.tensor, y.magnitude + bias.magnitude, y.error + bias.error);
  }
  graph.add(graph.random.oneIn(3) ? y.moved(maximum(y.tensor, 0)) : y);
}

Dim anyWidth(Graph &graph) {
  return graph.random.oneIn(2) ? graph.anyDim()
                               : graph.random.pick({1, 15, 16, 31, 32, 50, 64, 96, 130, 257});
}

void project(Graph &graph) {
  Bounded x = leftOperand(graph, 2);
  Dims shape = x->shape();
  Dim depth = shape.back(), width = shape.back() = anyWidth(graph);
  Dims weightShape{depth, width};
  if (graph.random.oneIn(4))
    for (Dim dim : llvm::reverse(ArrayRef(shape).drop_back(2)))
      weightShape.insert(weightShape.begin(), graph.random.oneIn(3) ? 1 : dim);
  if (!graph.fits(shape) || !graph.fits(weightShape, 4 * Graph::elementLimit) ||
      !graph.fits({x->count(), width}, productLimit))
    return;

  bool isTransposed = graph.random.oneIn(3);
  if (isTransposed)
    std::swap(weightShape.end()[-1], weightShape.end()[-2]);
  Tensor weights = weightsFor(graph, x, weightShape, graph.largest(depth));
  Tensor product = matmul(x.tensor, isTransposed ? moveAxis(weights, -1, -2) : weights);
  addWithEpilogue(graph, weighted(product, x, graph.largest(depth)));
}

/// A product of two computed values, as in attention.
void correlate(Graph &graph) {
  Bounded a = graph.pick({.minimumRank = 2, .isFloat = true});
  Dims shape = a->shape();
  if (graph.random.oneIn(2))
    shape.end()[-2] = graph.anyDim();
  Dims resultShape = a->shape();
  resultShape.back() = shape.end()[-2];
  int64_t depth = graph.largest(shape.back());
  if (!graph.fits(shape) || !graph.fits(resultShape) || (a->dtype() == DType::F16 && depth > 200))
    return;
  Bounded b = shape == a->shape() && graph.random.oneIn(3) ? a : graph.operand(a->dtype(), shape);
  Bounded term{{}, a.magnitude * b.magnitude, a.error * b.magnitude + b.error * a.magnitude};
  Bounded scores = meanOf(matmul(a.tensor, moveAxis(b.tensor, -1, -2)), term, depth);
  if (graph.random.oneIn(2))
    return graph.add(scores);

  Tensor powers = exp(scores.tensor - reduce(Function::Max, scores.tensor, {-1}));
  Tensor shares = powers / reduce(Function::Add, powers, {-1});
  double error = 2 * scores.error + (2 * scores.magnitude + 8) * epsilonOf(a->dtype());
  graph.add(rounded(matmul(shares, b.tensor), b.magnitude, error * b.magnitude + b.error,
                    4 + graph.largest(resultShape.back()) / 2.0));
}

void convolve(Graph &graph) {
  Bounded x = leftOperand(graph, graph.random.pick({3, 3, 4, 4, 4, 5}));
  if (graph.random.oneIn(4))
    x = x.moved(moveAxis(x.tensor, 1, -1));
  if (!x->dim(-1).constant() || x->rank() > 5) {
    Dims shape = graph.anyShape(graph.random.pick({2, 3, 3}), 3000);
    shape.push_back(graph.random.pick({1, 3, 4, 8, 16, 24, 32}));
    x = graph.input(graph.floatDType(), shape);
  }
  int64_t channels = *x->dim(-1).constant();
  int64_t groups = graph.random.pick<int64_t>({1, 1, 1, 2, 4, channels});
  if (groups == 0 || channels % groups != 0)
    groups = 1;
  int64_t filters = groups * (groups > 4 ? graph.random.pick({1, 1, 2})
                                         : graph.random.pick({1, 3, 8, 16, 20, 32, 70}));

  Window window;
  Dims weightShape, shape{x->dim(0)};
  for (int64_t axis : llvm::seq<int64_t>(1, x->rank() - 1)) {
    int64_t taps = graph.random.pick({1, 1, 2, 3, 3, 3, 5});
    int64_t stride = window.strides.emplace_back(graph.random.pick({1, 1, 1, 2, 2, 3}));
    int64_t reach = (taps - 1) * window.dilations.emplace_back(graph.random.pick({1, 1, 1, 2})) + 1;
    Dim low = window.low.emplace_back(graph.random.pick<int64_t>({0, reach / 2, reach / 2, reach}));
    Dim high = graph.random.pick<int64_t>({0, reach / 2, reach / 2});
    if (!graph.isAtLeast(x->dim(axis) + low + high, reach))
      high = graph.random.oneIn(2) ? reach - low : max(high, reach - low - x->dim(axis));
    window.high.push_back(high);
    weightShape.push_back(taps);
    shape.push_back(floorDiv(x->dim(axis) + low + high - reach, stride) + 1);
  }
  weightShape.push_back(channels / groups);
  int64_t depth = graph.largest(product(weightShape));
  weightShape.push_back(filters);
  shape.push_back(filters);
  // The interpreter's time for each channel is that of a dozen products.
  if (!graph.fits(shape) || !graph.fits(weightShape, 4 * Graph::elementLimit) ||
      !graph.fits({product(ArrayRef(shape).drop_back()), depth, filters + 12 * groups},
                  productLimit))
    return;
  Tensor weights = weightsFor(graph, x, weightShape, depth);
  addWithEpilogue(graph, weighted(convolution(x.tensor, weights, window, groups), x, depth));
}

} // namespace

const std::vector<Step> contractionSteps = {{project, 9}, {correlate, 4}, {convolve, 8}};

} // namespace tenon::test
