#include "frontend/ops/Detection.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Loop.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {
namespace {

Dim imageOf(Tensor x, const Regions &regions, Dim box) {
  Dim image = bind(regions.images.at(box));
  for (Condition inside : {ge(image, 0), lt(image, x.dim(0))})
    require(inside, "a box is in image {} of {}", image, x.dim(0));
  return image;
}

/// One axis of one bin of a box, in a scalar body.
struct Bin {
  Tensor start;
  Tensor size;
  Dim samples;
  Dim extent;

  /// The element under a sample's near or far tap, and the tap's weight.
  std::pair<Dim, Tensor> tap(Dim sample, Dim side) const {
    DType dtype = start.dtype();
    Tensor at = start + (fromDim(sample, dtype) + 0.5) * size / fromDim(samples, dtype);
    Tensor isInside = (at >= -1) & (at <= fromDim(extent, dtype));
    at = where(isInside, clip(at, 0, fromDim(extent - 1, dtype)), 0);
    Tensor fraction = at - floor(at);
    Tensor weight = where(holds(eq(side, 0)), 1 - fraction, fraction);
    return {min(bind(convert(at, DType::I64)) + side, extent - 1), where(isInside, weight, 0)};
  }
};

} // namespace

Tensor roiAlign(Tensor x, const Regions &regions, int64_t samples, bool takesMax) {
  Dims shape{regions.boxes.dim(0), regions.height, regions.width, x.dim(1)};
  require(le(min(shape[0], 1), min(x.dim(2), x.dim(3))), "an empty image has nothing to sample");
  Tensor last = channelsLast(x);
  return channelsFirst(generate(shape, [&](Index index) {
    auto binOf = [&](int64_t axis) {
      Tensor from = regions.boxes.at({index[0], 2 - axis});
      Tensor size =
          (regions.boxes.at({index[0], 4 - axis}) - from) / fromDim(shape[axis], x.dtype());
      return Bin{from + fromDim(index[axis], x.dtype()) * size, size,
                 samples > 0 ? samples : bindSize(convert(maximum(ceil(size), 0), DType::I64)),
                 last.dim(axis)};
    };
    Bin rows = binOf(1);
    Bin columns = binOf(2);
    Dim image = imageOf(x, regions, index[0]);
    Tensor result =
        foldOver(takesMax ? Function::Max : Function::Add, {rows.samples, columns.samples, 2, 2},
                 scalar(takesMax ? -infinity : 0, x.dtype()), [&](Index tap) {
                   auto [row, rowWeight] = rows.tap(tap[0], tap[2]);
                   auto [column, columnWeight] = columns.tap(tap[1], tap[3]);
                   return rowWeight * columnWeight * last.at({image, row, column, index[3]});
                 });
    Tensor count = fromDim(rows.samples * columns.samples, x.dtype());
    return where(count > 0, takesMax ? result : result / count, 0);
  }));
}

Tensor roiMaxPool(Tensor x, const Regions &regions) {
  Dims shape{regions.boxes.dim(0), regions.height, regions.width, x.dim(1)};
  Tensor last = channelsLast(x);
  return channelsFirst(generate(shape, [&](Index index) {
    Dims starts;
    Dims counts;
    for (int64_t axis : {1, 2}) {
      Tensor from = regions.boxes.at({index[0], 2 - axis});
      Tensor size = maximum(regions.boxes.at({index[0], 4 - axis}) - from + 1, 1) /
                    fromDim(shape[axis], x.dtype());
      auto inside = [&](Tensor offset) {
        return clamp(bind(convert(from + offset, DType::I64)), 0, last.dim(axis));
      };
      starts.push_back(inside(floor(fromDim(index[axis], x.dtype()) * size)));
      counts.push_back(
          max(inside(ceil(fromDim(index[axis] + 1, x.dtype()) * size)) - starts.back(), 0));
    }
    Dim image = imageOf(x, regions, index[0]);
    Tensor largest = foldOver(Function::Max, counts, scalar(-infinity, x.dtype()), [&](Index tap) {
      return last.at({image, starts[0] + tap[0], starts[1] + tap[1], index[3]});
    });
    return where(holds({gt(counts[0], 0), gt(counts[1], 0)}), largest, 0);
  }));
}

Tensor suppressNonMaxima(Tensor corners, Tensor scores, Tensor eligible, Tensor overlapLimit,
                         Dim most) {
  // Each is [batch, classes, boxes].
  Tensors sides;
  for (Function extreme : {Function::Min, Function::Max})
    for (int64_t axis : {0, 1})
      sides.push_back(broadcastTo(
          unsqueeze(map(extreme, {pick(corners, 2, axis), pick(corners, 2, axis + 2)}), 1),
          scores.shape()));
  auto areaOf = [](ArrayRef<Tensor> box) {
    return maximum(box[2] - box[0], 0) * maximum(box[3] - box[1], 0);
  };
  auto any = [](Tensor flags) { return reshape(reduce(Function::Max, flags, {0, 1, 2}), {}); };
  Tensor positions = iota(scores.dim(2));

  auto takeBest = [&](Dim, ArrayRef<Value> carried) {
    Tensor left = carried[0].tensor;
    Tensor top = reduce(Function::Max, where(left, scores, -infinity), 2);
    Tensor best =
        reduce(Function::Max, where(left & equal(scores, top), -positions, -largestSize), 2);
    Tensor isFound = best > -largestSize;
    best = where(isFound, -best, 0);
    Tensors chosen;
    Tensors shared;
    for (auto [which, side] : llvm::enumerate(sides)) {
      chosen.push_back(gatherElements(side, best, 2));
      shared.push_back(map(which < 2 ? Function::Max : Function::Min, {side, chosen.back()}));
    }
    Tensor overlap = areaOf(shared) / (areaOf(sides) + areaOf(chosen) - areaOf(shared));
    left = left & ~equal(positions, best) & ~(overlap > overlapLimit);
    return Iteration{left, {squeeze(where(isFound, best, -1), 2)}, any(left)};
  };
  eligible = eligible & ~isNaN(scores);
  Loop loop{.limit = most, .starts = any(eligible), .initial = eligible, .collects = true};
  Tensor picks = moveAxis(runLoop(loop, takeBest).collected[0], 0, 2);
  Tensor found = moveAxis(nonZero(picks >= 0), 0, 1);
  return concat({slice(found, 1, 0, 2), unsqueeze(gatherSlices(picks, found, 0), 1)}, 1);
}

} // namespace tenon
