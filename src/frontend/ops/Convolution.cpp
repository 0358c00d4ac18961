#include "frontend/ops/Convolution.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {
namespace {

Tensor finish(Tensor channelsLastResult, Tensor bias) {
  if (!bias)
    return channelsFirst(channelsLastResult);
  require(eq(bias.count(), channelsLastResult.dim(-1)), "it has {} biases for {} filters",
          bias.count(), channelsLastResult.dim(-1));
  return channelsFirst(channelsLastResult + flatten(bias));
}

/// Puts `dilation - 1` zeros between the elements along `axis`.
Tensor dilate(Tensor x, int64_t axis, int64_t dilation) {
  Tensor spaced = padAxis(unsqueeze(x, axis + 1), axis + 1, 0, dilation - 1);
  return padAxis(mergeAxes(spaced, axis, axis + 2), axis, 0, 1 - dilation);
}

} // namespace

Tensor convolve(Tensor x, Tensor weights, Tensor bias, const Window &window, int64_t groups) {
  Axes order = axisRange(2, weights.rank());
  order.append({1, 0});
  return finish(convolution(channelsLast(x), transpose(weights, order), window, groups), bias);
}

// With a stride `s`, the output at `q * s + r` is the sum over `t` of `x[q - t] * w[t * s + r]`. So
// one ordinary convolution, with filters for each phase `r`, does the work and multiplies no zeros.
Tensor convolveTransposed(Tensor x, Tensor weights, Tensor bias, const Window &window,
                          int64_t groups) {
  int64_t rank = x.rank() - 2;
  require(eq(x.dim(1), weights.dim(0)), "the input has {} channels, and the weights are for {}",
          x.dim(1), weights.dim(0));
  Dim channels = divideEvenly(weights.dim(0), groups, "the number of channels");
  Dim filters = weights.dim(1);

  Window plain{Sizes(rank, 1), window.dilations, {}, {}};
  Dims wanted;
  Dims taps;
  for (int64_t axis : llvm::seq(rank)) {
    int64_t stride = window.strides[axis];
    int64_t position = 2 + 2 * axis;
    Dim span = (weights.dim(position) - 1) * window.dilations[axis] + 1;
    wanted.push_back((x.dim(2 + axis) - 1) * stride + span - window.low[axis] - window.high[axis]);
    require(ge(wanted.back(), 0), "the padding leaves a size of {}", wanted.back());
    if (stride > 1)
      weights = dilate(weights, position, std::exchange(plain.dilations[axis], 1));
    taps.push_back(ceilDiv(weights.dim(position), stride));
    weights = padAxis(weights, position, 0, taps.back() * stride - weights.dim(position));
    weights = flip(splitAxis(weights, position, {taps.back(), stride}), position);
    plain.low.push_back((taps.back() - 1) * plain.dilations[axis]);
  }
  plain.high = plain.low;

  // From [group, channel, filter, (tap, phase)...] to [tap..., channel, group, phase..., filter].
  Axes order;
  for (int64_t axis : llvm::seq(rank))
    order.push_back(3 + 2 * axis);
  order.append({1, 0});
  for (int64_t axis : llvm::seq(rank))
    order.push_back(4 + 2 * axis);
  order.push_back(2);
  weights = transpose(splitAxis(weights, 0, {groups, channels}), order);
  Tensor phases =
      convolution(channelsLast(x), mergeAxes(weights, rank + 1, weights.rank()), plain, groups);

  // From [batch, position..., group, phase..., filter] to [batch, (position, phase)..., filters].
  order = {0};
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
  phases = splitAxis(phases, -1, joined(Dim(groups), dimsOf(window.strides), filters));
  Tensor whole = reshape(transpose(phases, order), joined(shape, filters * groups));
  return finish(pad(whole, joined(low, Dim(0)), joined(high, Dim(0)), scalar(0, x.dtype())), bias);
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
