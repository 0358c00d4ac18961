#include "Graph.h"

namespace tenon::test {
namespace {

void permute(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 2});
  Axes permutation;
  for (int64_t axis : llvm::seq(x->rank()))
    permutation.insert(permutation.begin() + graph.random.between(0, axis), axis);
  graph.add(x.moved(transpose(x.tensor, permutation)));
}

/// Joins two axes, or cuts their elements into rows another way.
void regroup(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 2});
  Dims shape = x->shape();
  Dim *first = &shape[graph.random.below(x->rank() - 1)];
  if (graph.random.oneIn(3)) {
    std::swap(first[0], first[1]);
  } else {
    first[1] = first[0] * first[1];
    shape.erase(first);
  }
  graph.add(x.moved(reshape(x.tensor, shape)));
}

/// Splits an axis, after padding it to a multiple.
void split(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  int64_t axis = graph.anyAxis(x), factor = graph.random.pick({1, 2, 2, 3, 4, 4, 8, 16});
  Dims low(x->rank(), 0), high = low;
  high[axis] = mod(-x->dim(axis), factor);
  Tensor padded = pad(x.tensor, low, high, scalar(0, x->dtype()));
  Dims shape = padded.shape();
  shape[axis] = floorDiv(shape[axis], factor);
  shape.insert(shape.begin() + axis + graph.random.below(2), factor);
  graph.add(x.moved(reshape(padded, shape)));
}

void repeat(Graph &graph) {
  Bounded x = graph.pick({});
  Tensor wider = unsqueeze(x.tensor, {graph.random.between(0, x->rank())});
  Dims shape = wider.shape();
  for (Dim &dim : shape)
    if (dim == 1 && !graph.random.oneIn(4))
      dim = graph.anyDim();
  if (graph.fits(shape))
    graph.add(x.moved(broadcastTo(wider, shape)));
}

void takeSlice(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  int64_t axis = graph.anyAxis(x);
  Dim size = x->dim(axis);
  auto place = [&] {
    return graph.random.pick<Dim>({min(size, graph.random.between(1, 5)), floorDiv(size, 2),
                                   min(size, graph.anyDim()), max(size - 1, 0)});
  };
  Dim start = graph.random.oneIn(2) ? 0 : place(), end = graph.random.oneIn(2) ? size : place();
  Dim stride = graph.random.oneIn(12) ? graph.anyDim() + 1 : graph.random.pick({1, 1, 1, 2, 3});
  Dim count = ceilDiv(max(end - start, 0), stride);
  if (graph.largest(count) == 0 && !graph.random.oneIn(8))
    return;
  graph.add(x.moved(graph.random.oneIn(4) ? slice(x.tensor, axis, end - 1, count, -stride)
                                          : slice(x.tensor, axis, start, count, stride)));
}

void surround(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  Dims low, high, shape;
  for (Dim size : x->shape()) {
    bool isPadded = graph.random.oneIn(2);
    low.push_back(isPadded ? graph.random.pick<Dim>({0, 1, 2, -1, graph.anyDim()}) : 0);
    high.push_back(isPadded ? graph.random.pick<Dim>({0, 1, 3, -2}) : 0);
    high.back() = max(high.back(), -size - low.back());
    shape.push_back(size + low.back() + high.back());
  }
  Bounded value = graph.operand(x->dtype(), {});
  if (graph.fits(shape))
    graph.add(mixed(pad(x.tensor, low, high, value.tensor), x, value));
}

void join(Graph &graph) {
  Bounded all = graph.pick({.minimumRank = 1, .largestCount = Graph::elementLimit / 2});
  int64_t axis = graph.anyAxis(all);
  Tensors parts{all.tensor};
  Dims shape = all->shape();
  for (int64_t count = graph.random.pick({1, 1, 1, 2, 4}); count > 0; --count) {
    if (graph.random.oneIn(2))
      shape[axis] = graph.anyDim();
    if (!graph.fits(shape))
      return;
    Bounded part = graph.operand(all->dtype(), shape);
    parts.insert(parts.begin() + graph.random.between(0, parts.size()), part.tensor);
    all = mixed(all.tensor, all, part);
  }
  graph.add(all.moved(concat(parts, axis)));
}

void pickByIndex(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  int64_t axis = graph.anyAxis(x);
  Dims indexShape = graph.anyShape(graph.random.below(3), 200), shape = x->shape();
  shape[axis] = product(indexShape);
  if (!graph.fits(shape))
    return;
  Tensor table = x.tensor;
  if (!graph.isAtLeast(x->dim(axis), 1)) {
    Dims low(x->rank(), 0), high = low;
    high[axis] = 1;
    table = pad(table, low, high, scalar(0, x->dtype()));
  }
  Tensor numbers = graph.operand(DType::I64, indexShape).tensor;
  graph.add(x.moved(gather(table, map(Function::Rem, {numbers, fromDim(table.dim(axis))}), axis)));
}

} // namespace

const std::vector<Step> viewSteps = {{permute, 7},   {regroup, 5},  {split, 4}, {repeat, 2},
                                     {takeSlice, 6}, {surround, 3}, {join, 5},  {pickByIndex, 3}};

} // namespace tenon::test
