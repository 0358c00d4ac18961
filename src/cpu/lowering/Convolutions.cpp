#include "cpu/lowering/Convolutions.h"

#include "core/builder/Builder.h"
#include "cpu/lowering/Packing.h"
#include "dim/Joined.h"

namespace tenon::cpu {

/// With fewer filters in a group, most of a panel is padding, and a loop nest of floats is faster.
static constexpr int64_t fewestGroupFilters = 4;
/// With fewer words, a tap is too short a run of multiplications to pay for its addresses.
static constexpr int64_t fewestTapWords = 16;
/// From a whole panel of filters in a group on, GEMM is faster than the depthwise kernel.
static constexpr int64_t mostDepthwiseFilters = panelWidth / 2;
/// The taps of a row are unrolled. Speech models have up to 87.
static constexpr int64_t longestDepthwiseRow = 96;

static int64_t elementsInWord(DType dtype) { return bytesInWord / bytesOf(dtype); }

ConvolutionKind kindOf(ConvolutionOp op, DType dtype) {
  std::optional<Sizes> sizes = typeOf(op.getWeights()).getSizes();
  if (!sizes || llvm::is_contained(*sizes, 0))
    return ConvolutionKind::Loops;
  int64_t groups = op.getGroups();
  int64_t filters = sizes->pop_back_val();
  int64_t channels = sizes->pop_back_val();
  if (groups >= fewestGroupFilters && filters == groups && channels == 1 && !sizes->empty() &&
      sizes->back() <= longestDepthwiseRow)
    return ConvolutionKind::Depthwise;
  // Bytes get block diagonal weights instead. A float's NaN would spread through those zeros.
  if (isFloat(dtype) && groups > 1 && filters >= fewestGroupFilters && !sizes->empty() &&
      sizes->back() <= longestDepthwiseRow && channels <= panelWidth &&
      mostDepthwiseFilters % (filters / groups) == 0)
    return ConvolutionKind::Depthwise;
  // A single plane is filtered with the lanes along its rows.
  if (isFloat(dtype) && filters == 1 && channels == 1 && !sizes->empty() &&
      op.getStrides().back() == 1)
    return ConvolutionKind::Loops;
  if (groups > 1)
    return isFloat(dtype) && filters / groups < fewestGroupFilters ? ConvolutionKind::Loops
                                                                   : ConvolutionKind::Taps;
  // Bytes with one tap in a row have nothing to merge.
  int64_t elements = elementsInWord(dtype);
  bool hasShortRuns = channels < fewestTapWords * elements && !sizes->empty() &&
                      (elements == 1 || sizes->back() > 1);
  return hasShortRuns && op.getDilations().back() == 1 ? ConvolutionKind::MergedTaps
                                                       : ConvolutionKind::Taps;
}

/// `input` with the padding of `op` written out as `value`, and with more of that at the ends of
/// its last two axes.
static Tensor padInput(ConvolutionOp op, Tensor input, Tensor value, Dim moreChannels,
                       Dim moreColumns) {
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

static Tensor padAxis(Tensor x, int64_t axis, Dim length, Tensor value) {
  Dims high(x.rank(), 0);
  high[x.axis(axis)] = length - x.dim(axis);
  return pad(x, Dims(x.rank(), 0), high, value);
}

ConvolutionLowering::ConvolutionLowering(ConvolutionOp op, Tensor given, Tensor padding)
    : op(op), kind(kindOf(op, given.dtype())), input(given),
      extents(shapeOf(op.getWeights()).drop_back()) {
  if (kind == ConvolutionKind::MergedTaps) {
    mergeTaps(padding);
    return;
  }
  Dim spare =
      kind == ConvolutionKind::Depthwise ? 0 : mod(-extents.back(), elementsInWord(input.dtype()));
  extents.back() = extents.back() + spare;
  // A zero point that is known only at run time has to be written out.
  fill = padding.uniformValue();
  input = fill ? padAxis(input, -1, input.dim(-1) + spare, padding)
               : padInput(op, input, padding, spare, 0);
}

void ConvolutionLowering::mergeTaps(Tensor padding) {
  Dim channels = extents.pop_back_val();
  Dim run = extents.back() * channels;
  Dim spare = mod(-run, elementsInWord(input.dtype()));
  extents.back() = run + spare;
  Tensor padded = padInput(op, input, padding, 0, ceilDiv(spare, channels));
  Dims shape = padded.shape();
  shape.pop_back();
  shape.back() = shape.back() * channels;
  input = reshape(padded, shape);
}

Tensor ConvolutionLowering::inputAt(Index position, Index tap, Dim channel) const {
  if (fill)
    return op.buildInput(input, position, tap, channel, *fill);
  Dims source = {position.front()};
  for (auto [axis, offset] : llvm::enumerate(tap))
    source.push_back(position[axis + 1] * op.getStrides()[axis] + offset * op.getDilations()[axis]);
  if (kind == ConvolutionKind::MergedTaps)
    channel = channel + position[source.size()] * op.getStrides().back() *
                            shapeOf(op.getWeights()).drop_back().back();
  return input.at(joined(source, channel));
}

Tensor ConvolutionLowering::multiplyDepthwise(Tensor weights) const {
  ArrayRef<Dim> window = ArrayRef(extents).drop_back();
  Dim channels = extents.back();
  Dim groupFilters = floorDiv(weights.dim(-1), op.getGroups());
  DotSpec spec{Algorithm::Depthwise, OperandLayout::Strided,
               isFloat(input.dtype()) ? Arithmetic::F32 : Arithmetic::Int8};
  // The kernel unrolls the last axis of the sum, so the channels of a group come before that.
  Dims steps = channels == 1 ? Dims(window) : joined(window.drop_back(), {channels, window.back()});
  return generateUnchecked(shapeOf(op), [&](Index index) {
    return dot(spec, steps, [&](Index k) -> Tensors {
      Dims tap = joined(k.take_front(window.size() - 1), k.back());
      Dim channel = channels == 1 ? 0 : k.end()[-2];
      return {inputAt(index, tap, floorDiv(index.back(), groupFilters) * channels + channel),
              weights.at(joined(tap, {channel, index.back()}))};
    });
  });
}

Tensor ConvolutionLowering::multiply(Tensor weights) const {
  if (kind == ConvolutionKind::Depthwise)
    return multiplyDepthwise(weights);

  int64_t groups = op.getGroups();
  Dims shape = joined(shapeOf(op).drop_back(), weights.dim(-1));
  Dim filters = floorDiv(shape.back(), groups);
  Dim taps = product(ArrayRef(extents).drop_back());
  Dim run = floorDiv(product(ArrayRef<Dim>(weights.shape()).drop_back()), taps);
  Tensor runs = padAxis(reshape(weights, {taps, run, shape.back()}), 1, extents.back(),
                        scalar(0, weights.dtype()));
  PackedOperand packed(moveAxis(reshape(runs, {product(extents), groups, filters}), 1, 0));

  Dims grouped = groups == 1 ? shape : joined(shapeOf(op).drop_back(), {groups, filters});
  Tensor sums = generateUnchecked(grouped, [&](Index index) {
    Dim group = groups == 1 ? 0 : index[index.size() - 2];
    auto left = [&](Index k) { return inputAt(index, k.drop_back(), group * run + k.back()); };
    return packed.dot(extents, left, group, index.back());
  });
  return reshape(sums, shape);
}

} // namespace tenon::cpu
