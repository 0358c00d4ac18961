// Steps with scalar bodies: `generate`, `fold` and `update`.

#include "Graph.h"

namespace tenon::test {
namespace {

using enum Function;

Bounded pickSmall(Graph &graph, int64_t stepsForEach = 1, bool isExact = false) {
  return graph.pick(
      {.minimumRank = 1, .isExact = isExact, .largestCount = Graph::scalarLimit / stepsForEach});
}

Dims replaced(Index index, int64_t axis, Dim position) {
  Dims result(index);
  result[axis] = position;
  return result;
}

/// The element at `position` along `axis`, or `outside` beyond the ends.
Tensor guardedLoad(Tensor x, Index index, int64_t axis, Dim position, Tensor outside) {
  return ifElse(
      holds({ge(position, 0), lt(position, x.dim(axis))}),
      [&] { return Tensors{x.at(replaced(index, axis, position))}; },
      [&] { return Tensors{outside}; })[0];
}

/// Reads at a position that is not a line in the index.
void shuffle(Graph &graph) {
  Bounded x = pickSmall(graph);
  int64_t axis = graph.anyAxis(x), other = graph.anyAxis(x);
  Dim size = x->dim(axis);
  graph.add(x.moved(generate(x->shape(), [&](Index index) {
    Dim i = index[axis], j = index[other];
    Dim position = graph.random.pick<Dim>({mod(i + 3, size), mod(i * j, size), floorDiv(i, 2),
                                           clamp(i + j - 2, 0, size - 1), size - 1 - i,
                                           select(j - 4, i, 0), max(i - 1, min(1 - i, size - 1))});
    if (graph.random.oneIn(3))
      return guardedLoad(x.tensor, index, axis, i - j + 1, scalar(0, x->dtype()));
    return x->at(replaced(index, axis, position));
  })));
}

/// A position along an axis of `size`, which is not 0, from any integer.
Dim positionFrom(Tensor number, Dim size) {
  return checkedIndex(map(Rem, {number, fromDim(size)}), size);
}

void gatherElements(Graph &graph) {
  Bounded x = pickSmall(graph);
  int64_t axis = graph.anyAxis(x);
  Tensor numbers = graph.partner(x, DType::I64).tensor;
  Dims shape = broadcastShapes(x->shape(), numbers.shape());
  if (!graph.fits(shape, Graph::scalarLimit))
    return;
  Tensor source = broadcastTo(x.tensor, shape);
  numbers = broadcastTo(numbers, shape);
  graph.add(x.moved(generate(shape, [&](Index index) {
    return source.at(replaced(index, axis, positionFrom(numbers.at(index), shape[axis])));
  })));
}

void pool(Graph &graph) {
  int64_t taps = graph.random.between(1, 4), stride = graph.random.between(1, 2);
  Bounded x = pickSmall(graph, taps);
  int64_t axis = graph.anyAxis(x);
  Function function =
      x->dtype() == DType::Bool || isHalf(x->dtype()) ? Max : graph.random.pick({Add, Min, Max});
  Tensor zero = scalar(0, x->dtype());
  Dims shape = replaced(x->shape(), axis, ceilDiv(x->dim(axis), stride));
  Tensor pooled = generate(shape, [&](Index index) {
    return foldOver(function, {taps}, zero, [&](Index tap) {
      return guardedLoad(x.tensor, index, axis, index[axis] * stride + tap[0] - taps / 2, zero);
    });
  });
  graph.add(function == Add ? meanOf(pooled, x, taps) : x.moved(pooled));
}

/// A fold whose length differs from element to element.
void runningTotal(Graph &graph) {
  Bounded x = pickSmall(graph, 8);
  int64_t axis = graph.anyAxis(x);
  if (x->dtype() == DType::Bool || isHalf(x->dtype()))
    return;
  Tensor totals = generate(x->shape(), [&](Index index) {
    return foldOver(Add, {min(index[axis] + 1, 20)}, scalar(0, x->dtype()), [&](Index back) {
      return x->at(replaced(index, axis, index[axis] - back[0]));
    });
  });
  graph.add(meanOf(totals, x, 20));
}

/// A fold of two scalars, whose order matters.
void findLargest(Graph &graph) {
  Bounded x = pickSmall(graph, 2, /*isExact=*/true);
  int64_t axis = graph.anyAxis(x);
  graph.add({generate(replaced(x->shape(), axis, 1), [&](Index index) {
    Tensor initial[] = {scalar(0, x->dtype()), fromDim(-1)};
    return fold(x->dim(axis), initial, [&](Dim k, ArrayRef<Tensor> best) {
      Tensor element = x->at(replaced(index, axis, k));
      return Tensors{maximum(element, best[0]), where(element > best[0], fromDim(k), best[1])};
    })[1];
  })});
}

Axes someAxesBut(Graph &graph, Bounded x, int64_t excluded) {
  Axes axes;
  for (int64_t axis : llvm::seq(x->rank()))
    if (axis != excluded && !graph.random.oneIn(4))
      axes.push_back(axis);
  return axes;
}

void scatter(Graph &graph) {
  Bounded x = pickSmall(graph);
  int64_t axis = graph.anyAxis(x);
  Dims steps = replaced(x->shape(), axis, min(x->dim(axis), graph.anyDim()));
  Tensor numbers = graph.operand(DType::I64, steps).tensor;
  Bounded values = graph.operand(x->dtype(), steps);
  bool combines = graph.random.oneIn(2);
  auto step = [&](Tensor current, Index index) {
    Dims place = replaced(index, axis, positionFrom(numbers.at(index), x->dim(axis)));
    Tensor value = values->at(index);
    return Write{place, combines ? maximum(current.at(place), value) : value};
  };
  graph.add(mixed(update(x.tensor, steps, someAxesBut(graph, x, axis), step), x, values));
}

/// Each step reads what the one before it wrote, and may read the target as it was.
void scan(Graph &graph) {
  Bounded x = pickSmall(graph);
  int64_t axis = graph.anyAxis(x);
  Dims steps = replaced(x->shape(), axis, max(x->dim(axis) - 1, 0));
  Function function = isInteger(x->dtype()) ? Add : Max;
  auto step = [&](Tensor current, Index index) {
    Dims place = replaced(index, axis, index[axis] + 1);
    Tensor before = (graph.random.oneIn(3) ? x.tensor : current).at(index);
    return Write{place, map(function, {before, current.at(place)})};
  };
  graph.add(x.moved(update(x.tensor, steps, someAxesBut(graph, x, axis), step)));
}

/// Overwrites the end of an axis, as a cache is written.
void overwrite(Graph &graph) {
  Bounded x = pickSmall(graph);
  int64_t axis = graph.anyAxis(x);
  Dims steps = replaced(x->shape(), axis, min(x->dim(axis), graph.anyDim()));
  Bounded values = graph.operand(x->dtype(), steps);
  auto step = [&](Tensor, Index index) {
    return Write{replaced(index, axis, x->dim(axis) - steps[axis] + index[axis]),
                 values->at(index)};
  };
  graph.add(mixed(update(x.tensor, steps, someAxesBut(graph, x, -1), step), x, values));
}

} // namespace

const std::vector<Step> bodySteps = {{shuffle, 3},      {gatherElements, 2}, {pool, 3},
                                     {runningTotal, 1}, {findLargest, 1},    {scatter, 2},
                                     {scan, 2},         {overwrite, 2}};

} // namespace tenon::test
