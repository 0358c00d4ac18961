#include "frontend/ops/Convolution.h"

#include "core/Quantization.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

#include <map>
#include <numeric>

namespace tenon {
namespace {

Tensor finish(Tensor channelsLastResult, Tensor bias) {
  if (!bias)
    return channelsFirst(channelsLastResult);
  require(eq(bias.count(), channelsLastResult.dim(-1)), "it has {} biases for {} filters",
          bias.count(), channelsLastResult.dim(-1));
  return channelsFirst(channelsLastResult + flatten(bias));
}

/// With a stride `s` and a dilation `d`, the tap `t` of a transposed convolution takes the input at
/// `q` to the output at `q * s + t * d`. So the outputs of one phase, their position modulo `s`,
/// are an ordinary convolution with some of the taps. These are neighbouring phases that share one.
struct Phases {
  Dim count;
  Dim taps;
  /// The first tap of the first phase. That of each other phase is the next.
  Dim firstTap;
  /// How many inputs the first tap lags behind.
  int64_t lag = 0;
};

/// No phase is given a tap that it lacks, since a weight of 0 would still pass on a NaN.
SmallVector<Phases> phasesOf(Dim window, int64_t stride, int64_t dilation) {
  SmallVector<Phases> all;
  if (dilation == 1) {
    Dim longer = simplify(mod(window, stride));
    Dim taps = simplify(floorDiv(window, stride));
    all = {{longer, taps + 1, 0}, {stride - longer, taps, longer}};
  } else {
    int64_t period = stride / std::gcd(stride, dilation);
    std::map<int64_t, int64_t> firstTaps;
    for (int64_t tap : llvm::seq(std::min(period, window.constant().value_or(period))))
      firstTaps[tap * dilation % stride] = tap;
    int64_t next = 0;
    for (auto [phase, tap] : firstTaps) {
      all.push_back({phase - next, 0, 0});
      next = phase + 1;
      all.push_back({1, simplify(ceilDiv(window - tap, period)), tap, tap * dilation / stride});
    }
    all.push_back({stride - next, 0, 0});
  }
  llvm::erase_if(all, [](const Phases &phases) { return phases.count == 0; });
  return all;
}

/// From `x` with its channels last, and weights as `[group, channel, filter, tap...]`, to
/// `[batch, position..., group, phase..., filter]`.
class PhaseConvolutions {
public:
  PhaseConvolutions(Tensor x, Tensor weights, const Window &window)
      : x(x), weights(weights), window(window), rank(x.rank() - 2) {
    for (int64_t axis : llvm::seq(rank)) {
      Dim reach = (weights.dim(3 + axis) - 1) * window.dilations[axis];
      positions.push_back(x.dim(1 + axis) + floorDiv(reach, window.strides[axis]));
    }
  }

  /// Takes all phases along the axes that have not been chosen.
  Tensor build(SmallVector<Phases> chosen = {}) const {
    int64_t axis = std::ssize(chosen);
    if (axis == rank)
      return convolveChosen(chosen);
    Tensors parts;
    chosen.emplace_back();
    for (const Phases &phases :
         phasesOf(weights.dim(3 + axis), window.strides[axis], window.dilations[axis])) {
      chosen.back() = phases;
      parts.push_back(build(chosen));
    }
    return concat(parts, rank + 2 + axis);
  }

private:
  Tensor convolveChosen(ArrayRef<Phases> chosen) const {
    Dims counts = llvm::map_to_vector<4>(chosen, std::mem_fn(&Phases::count));
    Dims filterShape = joined(weights.dim(0), counts, weights.dim(2));
    if (llvm::any_of(chosen, [](const Phases &phases) { return phases.taps == 0; }))
      return full(joined(x.dim(0), positions, filterShape), 0, x.dtype());

    Tensor filters = weights;
    Window plain{Sizes(rank, 1), {}, {}, {}};
    for (auto [axis, phases] : llvm::enumerate(chosen)) {
      int64_t common = std::gcd(window.strides[axis], window.dilations[axis]);
      int64_t period = window.strides[axis] / common;
      auto place = static_cast<int64_t>(3 + 2 * axis);
      filters = padAxis(filters, place, -phases.firstTap,
                        phases.firstTap + phases.taps * period - filters.dim(place));
      filters = flip(splitAxis(filters, place, {phases.taps, period}), place);
      filters = slice(filters, place + 1, 0, phases.count);
      plain.dilations.push_back(window.dilations[axis] / common);
      plain.low.push_back(phases.lag + (phases.taps - 1) * plain.dilations.back());
      plain.high.push_back(positions[axis] - x.dim(1 + static_cast<int64_t>(axis)) - phases.lag);
    }

    // From [group, channel, filter, (tap, phase)...] to [tap..., channel, group, phase..., filter].
    Axes order;
    for (int64_t axis : llvm::seq(rank))
      order.push_back(3 + 2 * axis);
    order.append({1, 0});
    for (int64_t axis : llvm::seq(rank))
      order.push_back(4 + 2 * axis);
    order.push_back(2);
    filters = mergeAxes(transpose(filters, order), rank + 1, filters.rank());
    return splitAxis(convolution(x, filters, plain, weights.dim(0).offset()), -1, filterShape);
  }

  Tensor x;
  Tensor weights;
  const Window &window;
  int64_t rank;
  /// The length of each phase.
  Dims positions;
};

bool isConstantBelow(Tensor x, double limit) {
  std::optional<Array> values = x.constant();
  return values && llvm::all_of(llvm::seq(values->count()), [&](int64_t index) {
           return std::abs(values->real(index)) < limit;
         });
}

bool isSurelyFinite(Tensor x) {
  // The product of two such numbers is far from overflowing f32.
  constexpr double moderate = 0x1p60;
  if (std::optional<Quantization> quantization = dequantizationOf(x))
    return isConstantBelow(quantization->scale, moderate) &&
           isConstantBelow(quantization->zero, moderate);
  return isConstantBelow(x, INFINITY);
}

/// The phases multiply each weight by zeros beyond the ends of `x` too, which turns one that is not
/// finite into a NaN. So each NaN in their result `y` is computed again, by the definition.
Tensor withTrueNaNs(Tensor y, Tensor x, Tensor weights, const Window &window) {
  Dims shape = weights.shape();
  auto product = [&](Index index, Index term) {
    Dim channel = floorDiv(index.back(), shape[2]) * shape[1] + term.front();
    Dims source = {index.front()};
    SmallVector<Condition> reaches;
    for (auto [axis, tap] : llvm::enumerate(term.drop_front())) {
      Dim start = index[1 + axis] + window.low[axis] - tap * window.dilations[axis];
      source.push_back(floorDiv(start, window.strides[axis]));
      reaches.append({eq(mod(start, window.strides[axis]), 0), ge(source.back(), 0),
                      lt(source.back(), x.dim(1 + static_cast<int64_t>(axis)))});
    }
    Dims place = {floorDiv(index.back(), shape[2]), term.front(), mod(index.back(), shape[2])};
    return ifElse(
        holds(reaches),
        [&] {
          return Tensors{widen(x.at(joined(source, channel))) *
                         widen(weights.at(joined(place, term.drop_front())))};
        },
        [&] { return Tensors{scalar(0, accumulatorOf(x.dtype()))}; })[0];
  };
  return generate(y.shape(), [&](Index index) {
    Tensor given = y.at(index);
    auto again = [&] {
      Tensor total = foldOver(Function::Add, joined(shape[1], ArrayRef(shape).drop_front(3)),
                              scalar(0, accumulatorOf(x.dtype())),
                              [&](Index term) { return product(index, term); });
      return Tensors{convert(total, y.dtype())};
    };
    return ifElse(isNaN(given), again, [&] { return Tensors{given}; })[0];
  });
}

} // namespace

Tensor convolve(Tensor x, Tensor weights, Tensor bias, const Window &window, int64_t groups) {
  Axes order = axisRange(2, weights.rank());
  order.append({1, 0});
  return finish(convolution(channelsLast(x), transpose(weights, order), window, groups), bias);
}

Tensor convolveTransposed(Tensor x, Tensor weights, Tensor bias, const Window &window,
                          int64_t groups) {
  int64_t rank = x.rank() - 2;
  require(eq(x.dim(1), weights.dim(0)), "the input has {} channels, and the weights are for {}",
          x.dim(1), weights.dim(0));
  Dim channels = divideEvenly(weights.dim(0), groups, "the number of channels");
  Dim filters = weights.dim(1);

  Dims wanted;
  for (int64_t axis : llvm::seq(rank)) {
    Dim span = (weights.dim(2 + axis) - 1) * window.dilations[axis] + 1;
    wanted.push_back((x.dim(2 + axis) - 1) * window.strides[axis] + span - window.low[axis] -
                     window.high[axis]);
    require(ge(wanted.back(), 0), "the padding leaves a size of {}", wanted.back());
  }
  Tensor grouped = splitAxis(weights, 0, {groups, channels});
  Tensor phases = PhaseConvolutions(channelsLast(x), grouped, window).build();

  // From [batch, position..., group, phase..., filter] to [batch, (position, phase)..., filters].
  Axes order = {0};
  Dims shape{phases.dim(0)};
  Dims low{0};
  Dims high{0};
  for (int64_t axis : llvm::seq(rank)) {
    order.append({1 + axis, rank + 2 + axis});
    shape.push_back(phases.dim(1 + axis) * window.strides[axis]);
    low.push_back(-window.low[axis]);
    high.push_back(wanted[axis] + window.low[axis] - shape.back());
  }
  order.append({rank + 1, 2 * rank + 2});
  Tensor whole = reshape(transpose(phases, order), joined(shape, filters * groups));
  Tensor y = pad(whole, joined(low, Dim(0)), joined(high, Dim(0)), scalar(0, x.dtype()));
  bool isRight = !isFloat(x.dtype()) || isSurelyFinite(weights);
  return finish(isRight ? y : withTrueNaNs(y, channelsLast(x), grouped, window), bias);
}

Tensor overlapBlocks(Tensor columns, ArrayRef<Dim> image, ArrayRef<Dim> block,
                     const Window &window) {
  Dims places;
  for (auto [axis, size] : llvm::enumerate(image)) {
    require(ge(block[axis], 1), "the block {} is empty", block);
    Dim span = (block[axis] - 1) * window.dilations[axis] + 1;
    places.push_back(
        floorDiv(size + window.low[axis] + window.high[axis] - span, window.strides[axis]) + 1);
  }
  Dim channels = divideEvenly(columns.dim(1), product(block), "the number of rows");
  return widened(
      splitAxis(splitAxis(columns, 2, places), 1, joined(channels, block)), [&](Tensor x) {
        Tensor zero = scalar(0, x.dtype());
        return generate(joined({x.dim(0), channels}, image), [&](Index index) {
          return foldOver(Function::Add, block, zero, [&](Index tap) {
            Dims source = joined(index.take_front(2), tap);
            SmallVector<Condition> onStride;
            for (size_t axis : llvm::seq(image.size())) {
              Dim start = index[2 + axis] + window.low[axis] - tap[axis] * window.dilations[axis];
              source.push_back(floorDiv(start, window.strides[axis]));
              onStride.push_back(eq(mod(start, window.strides[axis]), 0));
            }
            return where(holds(onStride), loadOr(x, source, zero), 0);
          });
        });
      });
}

} // namespace tenon
