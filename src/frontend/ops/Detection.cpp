#include "frontend/ops/Detection.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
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

/// What is stored of the boxes that a class has kept: a row for each of their four sides, one for
/// their positions, and one that starts with their number. Sides are stored as their bits.
constexpr int64_t positionField = 4, countField = 5, fieldCount = 6;

/// Non-maximum suppression first looks at this many boxes for each that it may keep, and then at
/// this many times more whenever those were too few.
constexpr int64_t lookAhead = 8;

/// The intersection over the union of two boxes, each given by its low and then its high sides.
Tensor overlapOf(function_ref<Tensor(int64_t)> a, function_ref<Tensor(int64_t)> b) {
  // Each choice is one instruction. A side that is NaN reaches the result through its own box's
  // area.
  auto larger = [](Operand x, Operand y) { return where(x < y, y, x); };
  auto areaOf = [&](function_ref<Tensor(int64_t)> side) {
    return larger(side(2) - side(0), 0) * larger(side(3) - side(1), 0);
  };
  Tensor shared = areaOf([&](int64_t side) {
    Tensor x = a(side), y = b(side);
    return side < 2 ? larger(x, y) : where(y < x, y, x);
  });
  return shared / (areaOf(a) + areaOf(b) - shared);
}

/// Goes through the first `eligible[image, class]` boxes of `order[image, class]`, and keeps each
/// that overlaps no kept one, up to `most`. Gives their positions, filled up with -1.
Tensor keepGreedily(Tensor sides, Tensor order, Tensor eligible, Tensor overlapLimit, Dim most) {
  DType word = sides.dtype() == DType::F64 ? DType::I64 : DType::I32;
  Tensor positions = convert(alignAt(iota(sides.dim(1)), 1, 3), word);
  Tensor records =
      concat({bitcast(sides, word), broadcastTo(positions, replaced(sides.shape(), 2, 1))}, 2);

  // Each box is written after the kept ones, a field at a time. Its last step counts it, or not.
  auto step = [&](Tensor kept, Index index) -> Write {
    Dim image = index[0], label = index[1], rank = index[2], field = index[3];
    Dim box = bind(order.at({image, label, rank}));
    Tensor countSoFar = kept.at({image, label, countField, 0});
    Dim count = clamp(bind(countSoFar), 0, most);
    auto overlaps = [&](Index other) {
      auto ofKept = [&](int64_t side) {
        return bitcast(kept.at({image, label, side, other[0]}), sides.dtype());
      };
      auto ofBox = [&](int64_t side) { return sides.at({image, box, side}); };
      return overlapOf(ofKept, ofBox) > overlapLimit;
    };
    auto counted = [&]() -> Tensors {
      Tensor isOpen = holds(lt(count, most)) & (fromDim(rank) < eligible.at({image, label}));
      Dim rivals = clamp(bind(where(isOpen, countSoFar, 0)), 0, most);
      Tensor isSuppressed = foldOver(Function::Max, rivals, scalar(0, DType::Bool), overlaps);
      return {countSoFar + convert(isOpen & ~isSuppressed, word)};
    };
    auto copied = [&] { return Tensors{records.at({image, box, field})}; };
    return {{image, label, field, select(field - countField, 0, count)},
            ifElse(holds(ge(field, countField)), counted, copied)[0]};
  };
  Tensor kept = update(full({order.dim(0), order.dim(1), fieldCount, most + 1}, 0, word),
                       joined(order.shape(), Dim(fieldCount)), {0, 1}, step);
  auto start = [&](int64_t field, Dim length) {
    return convert(slice(pick(kept, 2, field), 2, 0, length), DType::I64);
  };
  return where(iota(most) < start(countField, 1), start(positionField, most), -1);
}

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
  require(le(scores.dim(2), INT32_MAX), "{} boxes are above the limit of 2^31 - 1", scores.dim(2));
  Tensors ends = splitEvenly(widen(corners), 2, 2);
  Tensor sides = concat({minimum(ends[0], ends[1]), maximum(ends[0], ends[1])}, 2);
  overlapLimit = widen(overlapLimit);
  // NaN sorts last, so boxes that are not eligible are never selected for sorting.
  Tensor ranking = where(eligible, -scores, notANumber);
  Tensor counts = squeeze(sum(convert(~isNaN(ranking), DType::I64), 2), 2);
  Tensor longest = maximum(reshape(reduce(Function::Max, counts, {0, 1}), {}), 0);
  most = bindSize(clip(fromDim(most), 0, longest));

  auto attempt = [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor considered = minimum(state[1] * lookAhead, longest);
    Tensor order = sortedPositions(ranking, 2, bindSize(considered), /*largestFirst=*/false);
    Tensor picks = keepGreedily(sides, order, counts, overlapLimit, most);
    Tensor isShort = (picks < 0) & unsqueeze(counts > considered, 2);
    return {reshape(reduce(Function::Max, isShort, {0, 1, 2}), {}), considered, picks};
  };
  Tensor none = full(replaced(scores.shape(), 2, most), -1, DType::I64);
  Tensor picks = whileLoop({holds(gt(most, 0)), fromDim(most), none}, attempt)[2];
  Tensor found = moveAxis(nonZero(picks >= 0), 0, 1);
  return concat({slice(found, 1, 0, 2), unsqueeze(gatherSlices(picks, found, 0), 1)}, 1);
}

} // namespace tenon
