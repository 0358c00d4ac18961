#include "frontend/ops/Pooling.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// Gives `pool` the input with a batch axis, which it may lack.
Values batched(const Call &call, int64_t rank, function_ref<Tensors(Tensor)> pool) {
  Tensor x = call[0];
  check(x.rank() == rank + 1 || x.rank() == rank + 2, "its input must have rank {0} or {1}",
        rank + 1, rank + 2);
  bool isBatched = x.rank() == rank + 2;
  Values results;
  for (Tensor result : pool(isBatched ? x : unsqueeze(x, 0)))
    results.push_back(isBatched ? result : squeeze(result, 0));
  return results;
}

/// From the arguments `x, taps, strides, padding`.
Pool poolOf(const Call &call, Tensor x, Sizes dilations, bool ceilMode) {
  int64_t rank = x.rank() - 2;
  Sizes taps = call.integers(1, rank);
  Sizes strides = call.integers(2).empty() ? taps : call.integers(2, rank);
  for (int64_t step : llvm::concat<int64_t>(taps, strides, dilations))
    check(step >= 1 && step <= INT32_MAX, "windows, strides and dilations must be positive");
  Sizes padding = call.integers(3, rank, 0);
  for (auto [amount, size, dilation] : llvm::zip(padding, taps, dilations))
    check(amount >= 0 && amount <= ((size - 1) * dilation + 1) / 2,
          "the padding must be at most half the window");
  Pool pool{taps, {strides, dilations, dimsOf(padding), dimsOf(padding)}, ceilMode};
  for (Dim count : pool.positions(spatialSizes(x)))
    require(ge(count, 1), "a window of {} does not fit {}", dimsOf(taps), spatialSizes(x));
  return pool;
}

Values largest(const Call &call, int64_t rank, bool givesPositions) {
  return batched(call, rank, [&](Tensor x) {
    Pool pool = poolOf(call, x, call.integers(4, rank, 1), call.flag(5));
    Tensors results{maxPool(x, pool)};
    if (givesPositions)
      results.push_back(maxPoolPositions(x, pool, /*columnMajor=*/false));
    return results;
  });
}

Values average(const Call &call, int64_t rank) {
  return batched(call, rank, [&](Tensor x) -> Tensors {
    Pool pool = poolOf(call, x, Sizes(rank, 1), call.flag(4));
    if (!call.has(6))
      return {averagePool(x, pool, call.flag(5, true))};
    return {widened(
        x, [&](Tensor wide) { return sumPool(wide, pool) / call.scalar(6, wide.dtype()); })};
  });
}

/// The windows of an adaptive pool, which differ from place to place.
class AdaptiveWindows {
public:
  AdaptiveWindows(const Call &call, Tensor x)
      : x(channelsLast(x)), sizes(spatialSizes(x)), counts(call.dims(1)) {
    if (counts.size() == 1)
      counts.resize(sizes.size(), Dim(counts[0]));
    check(counts.size() == sizes.size(), "it needs a size for each of {0} axes", sizes.size());
    for (Dim size : sizes)
      require(ge(size, 1), "an empty axis cannot be pooled");
  }

  bool isGlobal() const {
    return llvm::all_of(counts, [](Dim count) { return count == Dim(1); });
  }

  /// `element(extents, load, place)` gives one result. Both functions take an offset in its window:
  /// one gives the element there, and the other its row-major position in the channel.
  template <typename Element> Tensor each(Element element) const {
    return channelsFirst(generate(joined(x.dim(0), counts, x.dim(-1)), [&](Index index) {
      Dims starts;
      Dims extents;
      for (auto [size, count, entry] : llvm::zip(sizes, counts, index.drop_front())) {
        starts.push_back(simplify(floorDiv(entry * size, max(count, 1))));
        extents.push_back(simplify(ceilDiv((entry + 1) * size, max(count, 1)) - starts.back()));
      }
      auto moved = [&](Index offset) {
        Dims place = starts;
        for (auto [entry, distance] : llvm::zip(place, offset))
          entry = entry + distance;
        return place;
      };
      return element(
          extents,
          [&](Index offset) { return x.at(joined(index.front(), moved(offset), index.back())); },
          [&](Index offset) { return ravel(moved(offset), sizes); });
    }));
  }

private:
  Tensor x;
  Dims sizes;
  Dims counts;
};

Values adaptiveAverage(const Call &call, int64_t rank) {
  return batched(call, rank, [&](Tensor given) -> Tensors {
    return {widened(given, [&](Tensor x) {
      AdaptiveWindows windows(call, x);
      if (windows.isGlobal())
        return channelsFirst(mean(channelsLast(x), axisRange(1, 1 + rank)));
      return windows.each([&](const Dims &extents, auto load, auto) {
        return foldOver(Function::Add, extents, scalar(0, x.dtype()), load) /
               fromDim(product(extents), x.dtype());
      });
    })};
  });
}

Values adaptiveLargest(const Call &call, int64_t rank) {
  return batched(call, rank, [&](Tensor x) -> Tensors {
    AdaptiveWindows windows(call, x);
    Tensor lowest = constant(identityOf(Function::Max, x.dtype()));
    auto value = [&](const Dims &extents, auto load, auto) {
      return foldOver(Function::Max, extents, lowest, load);
    };
    // The first of the largest, or else the last NaN.
    auto position = [&](const Dims &extents, auto load, auto place) {
      Tensor best = value(extents, load, place);
      Tensor sign = where(isNaN(best), fromDim(-1), 1);
      return sign * foldOver(Function::Min, extents, fromDim(largestSize), [&](Index offset) {
               Tensor element = load(offset);
               return where(equal(element, best) | isNaN(element), sign * fromDim(place(offset)),
                            largestSize);
             });
    };
    return {windows.each(value), windows.each(position)};
  });
}

} // namespace

void addPoolingRules(Rules &rules) {
  for (int64_t rank : {1, 2, 3}) {
    rules.add(format("max_pool{0}d", rank),
              [=](const Call &call) { return largest(call, rank, false); });
    rules.add(format("max_pool{0}d_with_indices", rank),
              [=](const Call &call) { return largest(call, rank, true); });
    rules.add(format("avg_pool{0}d", rank), [=](const Call &call) { return average(call, rank); });
    rules.add(format("adaptive_avg_pool{0}d", rank) +
                  (rank > 1 ? format(" _adaptive_avg_pool{0}d", rank) : ""),
              [=](const Call &call) { return adaptiveAverage(call, rank); });
    rules.add(format("adaptive_max_pool{0}d", rank),
              [=](const Call &call) { return adaptiveLargest(call, rank); });
  }
}

} // namespace tenon::aten
