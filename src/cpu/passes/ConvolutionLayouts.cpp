#include "cpu/passes/ConvolutionLayouts.h"

#include "core/builder/Builder.h"
#include "cpu/passes/Packing.h"

namespace tenon::cpu {

/// With fewer filters in a group, most of a panel is padding, and a plain loop nest is faster.
static constexpr int64_t fewestGroupFilters = 4;
/// With fewer words, a tap is too short a run of multiplications to pay for its addresses.
static constexpr int64_t fewestTapWords = 16;
/// The taps of a row are unrolled.
static constexpr int64_t longestDepthwiseRow = 32;

Layout layoutOf(ConvolutionOp op, DType dtype) {
  std::optional<Sizes> sizes = typeOf(op.getWeights()).getSizes();
  if (!sizes || llvm::is_contained(*sizes, 0))
    return Layout::Loops;
  int64_t groups = op.getGroups();
  int64_t filters = sizes->pop_back_val();
  int64_t channels = sizes->pop_back_val();
  if (groups >= fewestGroupFilters && filters == groups && channels == 1 && !sizes->empty() &&
      sizes->back() <= longestDepthwiseRow)
    return Layout::Depthwise;
  if (groups > 1)
    return filters / groups < fewestGroupFilters ? Layout::Loops : Layout::Taps;
  // Bytes with one tap in a row have nothing to merge.
  int64_t elements = elementsInWord(dtype);
  bool hasShortRuns = channels < fewestTapWords * elements && !sizes->empty() &&
                      (elements == 1 || sizes->back() > 1);
  return hasShortRuns && op.getDilations().back() == 1 ? Layout::MergedTaps : Layout::Taps;
}

Tensor padInput(ConvolutionOp op, Tensor input, Tensor value, Dim moreChannels, Dim moreColumns) {
  Dims low = joined(joined({0}, op.getLow()), {0});
  Dims high(low.size(), 0);
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(op.getStrides()))) {
    Dim reach = (shapeOf(op)[axis + 1] - 1) * op.getStrides()[axis] +
                (shapeOf(op.getWeights())[axis] - 1) * op.getDilations()[axis] + 1;
    high[axis + 1] = simplify(max(reach - low[axis + 1] - input.dim(axis + 1), 0));
  }
  high.back() = moreChannels;
  high.end()[-2] = high.end()[-2] + moreColumns;
  return pad(input, low, high, value);
}

MergedTaps::MergedTaps(ConvolutionOp op, Tensor input, Tensor padding)
    : strides(op.getStrides().begin(), op.getStrides().end()), dilations(op.getDilations()),
      sumExtents(shapeOf(op.getWeights()).take_front(dilations.size())) {
  Dim channels = input.dim(-1);
  Dim run = sumExtents.back() * channels;
  Dim spare = mod(-run, elementsInWord(input.dtype()));
  sumExtents.back() = run + spare;
  strides.back() = strides.back() * channels;

  Tensor padded = padInput(op, input, padding, 0, ceilDiv(spare, channels));
  Dims shape = padded.shape();
  shape.pop_back();
  shape.back() = shape.back() * channels;
  rows = reshape(padded, shape);
}

Tensor MergedTaps::at(Index position, Index k) const {
  Dims source = {position.front()};
  for (size_t axis : llvm::seq(strides.size()))
    source.push_back(position[axis + 1] * strides[axis] + k[axis] * dilations[axis]);
  return rows.at(source);
}

Tensor MergedTaps::matrixOf(Tensor weights) const {
  Dim others = product(extents().drop_back());
  Dim run = weights.dim(-3) * weights.dim(-2);
  Dim filters = weights.dim(-1);
  Tensor padded = pad(reshape(weights, {others, run, filters}), {0, 0, 0},
                      {0, sumExtents.back() - run, 0}, scalar(0, weights.dtype()));
  return reshape(padded, {product(sumExtents), filters});
}

} // namespace tenon::cpu
