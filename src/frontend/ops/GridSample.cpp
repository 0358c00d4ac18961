#include "frontend/ops/GridSample.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {
namespace {

using Filter = Sampling::Filter;

Tensor foldInside(Tensor positions, Dim size, Outside outside) {
  Tensor last = fromDim(size - 1, positions.dtype());
  if (outside == Outside::Zeros)
    return positions;
  if (outside != Outside::Border) {
    double margin = outside == Outside::ReflectAtSide ? 0.5 : 0;
    Tensor period = maximum(2 * (last + 2 * margin), 1);
    Tensor phase = map(Function::Rem, {abs(positions + margin), period});
    positions = minimum(phase, period - phase) - margin;
  }
  return clip(positions, 0, last);
}

/// The elements that each position takes along one axis, on a new last axis.
struct Taps {
  Tensor indices;
  Tensor weights;
};

Taps tapsAt(Tensor positions, Dim size, Filter filter, Outside outside) {
  if (filter != Filter::Cubic)
    positions = foldInside(positions, size, outside);
  positions = unsqueeze(positions, -1);
  int64_t radius = filter == Filter::Cubic ? 2 : 1;
  Tensor samples = round(positions);
  Tensor weights = full(samples.shape(), 1, positions.dtype());
  if (filter != Filter::Nearest) {
    samples = floor(positions) + convert(iota(2 * radius) + (1 - radius), positions.dtype());
    Tensor distances = abs(samples - positions);
    weights = filter == Filter::Cubic ? cubicWeight(distances, Sampling().cubicCoefficient)
                                      : 1 - distances;
  }
  return {clip(convert(foldInside(samples, size, outside), DType::I64), -1, fromDim(size)),
          weights};
}

} // namespace

Tensor sampleAt(Tensor x, ArrayRef<Tensor> positions, Filter filter, Outside outside) {
  x = convert(x, positions.front().dtype());
  SmallVector<Taps> axes;
  Dims counts;
  for (auto [axis, along] : llvm::enumerate(positions)) {
    axes.push_back(tapsAt(along, x.dim(2 + axis), filter, outside));
    counts.push_back(axes.back().indices.dim(-1));
  }
  require(eq(positions.front().dim(0), x.dim(0)), "it has positions for {} of {} inputs",
          positions.front().dim(0), x.dim(0));
  Tensor zero = scalar(0, x.dtype());
  Tensor last = channelsLast(x);
  return channelsFirst(generate(joined(positions.front().shape(), x.dim(1)), [&](Index index) {
    return foldOver(Function::Add, counts, zero, [&](Index tap) {
      Dims source{index.front()};
      Tensor weight = scalar(1, x.dtype());
      for (auto [axis, which] : llvm::zip(axes, tap)) {
        Dims entry = joined(index.drop_back(), which);
        source.push_back(bind(axis.indices.at(entry)));
        weight = weight * axis.weights.at(entry);
      }
      return weight * loadOr(last, joined(source, index.back()), zero);
    });
  }));
}

Tensor sampleOnGrid(Tensor x, Tensor grid, Filter filter, Outside outside, bool alignsCorners) {
  checkLeastRank(x, 3);
  int64_t rank = x.rank() - 2;
  check(grid.rank() == x.rank(), "its grid must have rank {0}, and is {1}", x.rank(), grid);
  require(eq(grid.dim(-1), rank), "its grid has {} coordinates for {} axes", grid.dim(-1), rank);
  bool needsDouble = bytesOf(x.dtype()) > (isFloat(x.dtype()) ? 4 : 2);
  grid = needsDouble ? convert(grid, DType::F64) : widen(grid);
  Tensors positions;
  for (int64_t axis : llvm::seq(rank)) {
    Tensor along = pick(grid, -1, rank - 1 - axis) + 1;
    Tensor size = fromDim(x.dim(2 + axis), grid.dtype());
    positions.push_back(alignsCorners ? along / 2 * (size - 1) : (along * size - 1) / 2);
  }
  return convert(sampleAt(x, positions, filter, outside), x.dtype());
}

Tensor affineGrid(Tensor theta, ArrayRef<Dim> shape, bool alignsCorners) {
  check(shape.size() >= 3, "its size must have a batch, channels and spatial axes");
  int64_t rank = std::ssize(shape) - 2;
  return widened(withShape(theta, {shape[0], rank, rank + 1}), [&](Tensor wide) {
    Tensor result = unsqueeze(pick(wide, 2, rank), axisRange(1, rank + 1));
    for (auto [axis, size] : llvm::enumerate(shape.drop_front(2))) {
      Tensor steps = convert(iota(size) * 2, wide.dtype());
      Tensor along = alignsCorners ? steps / fromDim(max(size - 1, 1), wide.dtype()) - 1
                                   : (steps + 1) / fromDim(size, wide.dtype()) - 1;
      Tensor column = unsqueeze(pick(wide, 2, rank - 1 - axis), axisRange(1, rank + 1));
      result = result + column * alignAt(along, 1 + axis, rank + 2);
    }
    return result;
  });
}

Tensor deformConvolve(Tensor x, Tensor weights, Tensor offsets, Tensor mask, const Window &window,
                      int64_t groups, int64_t offsetGroups) {
  int64_t rank = x.rank() - 2;
  Dim batch = x.dim(0);
  Dims taps;
  Dims places;
  for (int64_t axis : llvm::seq(rank)) {
    taps.push_back(weights.dim(2 + axis));
    Dim span = (taps.back() - 1) * window.dilations[axis] + 1;
    Dim padded = x.dim(2 + axis) + window.low[axis] + window.high[axis];
    places.push_back(floorDiv(padded - span, window.strides[axis]) + 1);
  }
  Dim planes = batch * offsetGroups;
  offsets = withShape(widen(offsets), joined({batch, offsetGroups * product(taps) * rank}, places));
  offsets = reshape(offsets, joined(joined(planes, taps, Dim(rank)), places));

  Tensors positions;
  for (int64_t axis : llvm::seq(rank)) {
    Tensor regular = alignAt(iota(taps[axis]) * window.dilations[axis], axis, 2 * rank) +
                     alignAt(iota(places[axis]) * window.strides[axis], axis, rank) -
                     fromDim(window.low[axis]);
    positions.push_back(pick(offsets, 1 + rank, axis) + convert(regular, offsets.dtype()));
  }
  Dim width = divideEvenly(x.dim(1), offsetGroups, "the number of channels");
  Tensor columns = sampleAt(mergeAxes(splitAxis(x, 1, {offsetGroups, width}), 0, 2), positions,
                            Filter::Linear, Outside::Zeros);
  if (mask)
    columns = columns * reshape(widen(mask), joined({planes, 1}, taps, places));

  require(eq(x.dim(1), weights.dim(1) * groups), "the input has {} channels, and needs {}",
          x.dim(1), weights.dim(1) * groups);
  Dim depth = weights.dim(1) * product(taps);
  Dim filters = divideEvenly(weights.dim(0), groups, "the number of filters");
  Tensor result = matmul(reshape(widen(weights), {groups, filters, depth}),
                         reshape(columns, {batch, groups, depth, product(places)}));
  return reshape(result, joined({batch, weights.dim(0)}, places));
}

} // namespace tenon
