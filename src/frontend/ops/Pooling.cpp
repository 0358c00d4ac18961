#include "frontend/ops/Pooling.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

/// Calls `element(x, index)` with the channels last, as the convolutions around a pool have them.
Tensor forEachWindow(Tensor x, const Pool &pool, function_ref<Tensor(Tensor, Index)> element) {
  Tensor last = channelsLast(x);
  Dims shape = joined(x.dim(0), pool.positions(spatialSizes(x)), x.dim(1));
  return channelsFirst(generate(shape, [&](Index index) { return element(last, index); }));
}

Dims sourceIndex(const Pool &pool, Index index, Index tap) {
  return joined(index.front(), pool.source(index.drop_front().drop_back(), tap), index.back());
}

Tensor reduceWindow(Function function, Tensor x, const Pool &pool, Index index) {
  Tensor neutral = constant(identityOf(function, x.dtype()));
  return foldOver(function, dimsOf(pool.taps), neutral,
                  [&](Index tap) { return loadOr(x, sourceIndex(pool, index, tap), neutral); });
}

} // namespace

Dims spatialSizes(Tensor x) {
  Dims shape = x.shape();
  return Dims(ArrayRef(shape).drop_front(2));
}

Dims Pool::positions(ArrayRef<Dim> sizes) const {
  Dims counts;
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    int64_t stride = window.strides[axis];
    Dim span = Dim(taps[axis] - 1) * window.dilations[axis] + 1;
    Dim slack = size + window.low[axis] + window.high[axis] - span;
    Dim count = floorDiv(slack, stride) + 1;
    if (ceilMode) {
      Dim last = ceilDiv(slack, stride);
      count = select(last * stride - size - window.low[axis], last, last + 1);
    }
    require(ge(count, 0), "a window of {} does not fit an axis of {}", span, size);
    counts.push_back(simplify(count));
  }
  return counts;
}

Dims Pool::source(Index position, Index tap) const {
  Dims index;
  for (size_t axis : llvm::seq(position.size()))
    index.push_back(position[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] -
                    window.low[axis]);
  return index;
}

Tensor maxPool(Tensor x, const Pool &pool) {
  return forEachWindow(x, pool, [&](Tensor last, Index index) {
    return reduceWindow(Function::Max, last, pool, index);
  });
}

Tensor maxPoolPositions(Tensor x, const Pool &pool, bool columnMajor) {
  Dims sizes = spatialSizes(x);
  Dims taps = dimsOf(pool.taps);
  Tensor lowest = constant(identityOf(Function::Max, x.dtype()));
  return forEachWindow(x, pool, [&](Tensor last, Index index) {
    auto visit = [&](Dim tap, ArrayRef<Tensor> best) -> Tensors {
      Dims source = sourceIndex(pool, index, unravel(tap, taps));
      Dims place(ArrayRef(source).drop_front().drop_back());
      SmallVector<Condition> inside;
      for (auto [entry, size] : llvm::zip(place, sizes))
        inside.append({ge(entry, 0), lt(entry, size)});
      Dim position = columnMajor ? ravel(llvm::to_vector(llvm::reverse(place)),
                                         llvm::to_vector(llvm::reverse(sizes)))
                                 : ravel(place, sizes);
      Tensor value = loadOr(last, source, lowest);
      Tensor wins = holds(inside) & ((best[1] < 0) | (value > best[0]) | isNaN(value));
      return {where(wins, value, best[0]), where(wins, fromDim(position), best[1])};
    };
    return fold(product(taps), {lowest, fromDim(-1)}, visit)[1];
  });
}

Tensor sumPool(Tensor x, const Pool &pool) {
  return widened(x, [&](Tensor wide) {
    return forEachWindow(wide, pool, [&](Tensor last, Index index) {
      return reduceWindow(Function::Add, last, pool, index);
    });
  });
}

Tensor averagePool(Tensor x, const Pool &pool, bool countPadding) {
  const Window &window = pool.window;
  Dims sizes = spatialSizes(x);
  auto average = [&](Tensor last, Index index) {
    Dims first = pool.source(index.drop_front().drop_back(), Dims(sizes.size(), 0));
    Tensor count = scalar(1, last.dtype());
    for (auto [axis, size] : llvm::enumerate(sizes)) {
      Dim low = countPadding ? -window.low[axis] : 0;
      Dim high = countPadding ? size + window.high[axis] : size;
      Dim from = max(ceilDiv(low - first[axis], window.dilations[axis]), 0);
      Dim to = min(ceilDiv(high - first[axis], window.dilations[axis]), pool.taps[axis]);
      count = count * fromDim(max(simplify(to - from), 1), last.dtype());
    }
    return reduceWindow(Function::Add, last, pool, index) / count;
  };
  return widened(x, [&](Tensor wide) { return forEachWindow(wide, pool, average); });
}

} // namespace tenon
