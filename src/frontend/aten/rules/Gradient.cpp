/// The backward ops of core ATen. Each gives all its results, whatever its mask asks for.

#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Convolution.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/LinearAlgebra.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// The gradient of the weights of a convolution of `x`, which have the shape `shape`. It is a
/// convolution over the batch, in which strides and dilations change places.
Tensor filterGradient(Tensor x, Tensor gradient, ArrayRef<Dim> shape, Window window,
                      int64_t groups) {
  std::swap(window.strides, window.dilations);
  x = splitAxis(x, 1, {groups, shape[1]});
  x = mergeAxes(moveAxis(moveAxis(x, 0, 1), 2, 0), 1, 3);
  Tensor result = moveAxis(convolve(x, moveAxis(gradient, 0, 1), {}, window, groups), 0, 1);
  for (int64_t axis : llvm::seq<int64_t>(2, result.rank())) {
    require(le(shape[axis], result.dim(axis)), "a gradient of {} does not fit", gradient.shape());
    result = slice(result, axis, 0, shape[axis]);
  }
  return result;
}

Values convolutionBackward(const Call &call) {
  Tensor weights = call[2];
  checkLeastRank(weights, 3, "the weights");
  Tensor gradient = call.ranked(0, weights.rank());
  Tensor x = call.ranked(1, weights.rank());
  int64_t rank = weights.rank() - 2;
  int64_t groups = call.integer(9);
  Dims padding = dimsOf(call.integers(5, rank));
  Window window{call.integers(4, rank), call.integers(6, rank), padding, padding};
  Tensor ofBias = flatten(sum(moveAxis(gradient, 1, 0), axisRange(1, x.rank())));
  if (call.flag(7)) {
    Tensor ofInput = convolve(gradient, weights, {}, window, groups);
    for (int64_t axis : llvm::seq<int64_t>(2, x.rank()))
      ofInput = sliceClamped(ofInput, axis, 0, x.dim(axis), 1);
    return {withShape(ofInput, x.shape()),
            filterGradient(gradient, x, weights.shape(), window, groups), ofBias};
  }
  Tensor ofWeights = filterGradient(x, gradient, weights.shape(), window, groups);
  for (int64_t axis : llvm::seq(rank))
    window.high[axis] = (gradient.dim(2 + axis) - 1) * window.strides[axis] +
                        (weights.dim(2 + axis) - 1) * window.dilations[axis] + 1 - padding[axis] -
                        x.dim(2 + axis);
  return {withShape(convolveTransposed(gradient, weights, {}, window, groups), x.shape()),
          ofWeights, ofBias};
}

/// `[all other axes, 1, height, width]`
Tensor planesAt(const Call &call, size_t position) {
  checkLeastRank(call[position], 3);
  return unsqueeze(mergeAxes(call[position], 0, call[position].rank() - 2), 1);
}

Tensor maxPoolBackward(const Call &call) {
  auto rowsAt = [&](size_t position) { return mergeAxes(planesAt(call, position), 1, 4); };
  Tensor zeros = full(rowsAt(1).shape(), 0, call[0].dtype());
  return reshape(scatterElements(zeros, rowsAt(7), rowsAt(0), 1, Combine::Add), call[1].shape());
}

Tensor averagePoolBackward(const Call &call) {
  Tensor gradient = planesAt(call, 0);
  Dims image{call[1].dim(-2), call[1].dim(-1)};
  auto poolOnes = [&](Value divisor) {
    Values arguments = ArrayRef<Value>(call.arguments).drop_front();
    arguments.resize(7);
    arguments.front() = full(joined(Dim(1), image), 1, gradient.dtype());
    arguments.back() = std::move(divisor);
    return aten::apply("aten.avg_pool2d", arguments).tensor();
  };
  gradient = gradient * (poolOnes(call.value(7)) / poolOnes(Value::ofInteger(1)));

  Dims taps = dimsOf(call.integers(2, 2));
  Window window{
      call.integers(call.integers(3).empty() ? 2 : 3, 2), {1, 1}, dimsOf(call.integers(4, 2, 0))};
  for (int64_t axis : {0, 1})
    window.high.push_back((gradient.dim(2 + axis) - 1) * window.strides[axis] + taps[axis] -
                          window.low[axis] - image[axis]);
  Tensor columns = repeatEach(mergeAxes(gradient, 2, 4), 1, product(taps));
  return reshape(overlapBlocks(columns, image, taps, window), call[1].shape());
}

/// Along one axis the pool is a matrix, which it gives when applied to the identity.
Tensor adaptivePoolBackward(const Call &call) {
  auto matrixOf = [&](int64_t axis) {
    Tensor identity = identityMatrix(call[1].dim(axis), call[1].dim(axis), call[0].dtype());
    return apply("aten.adaptive_avg_pool1d", {identity, Value::ofDims(call[0].dim(axis))}).tensor();
  };
  return matmul(matrixOf(-2), matmul(call[0], transposed(matrixOf(-1))));
}

Tensor embeddingBackward(const Call &call) {
  checkLeastRank(call[0], 1);
  Tensor indices = unsqueeze(flatten(convert(call[1], DType::I64)), 1);
  Tensor rows = widen(mergeAxes(call[0], 0, call[0].rank() - 1));
  auto added = [&](Tensor terms) {
    Tensor zeros = full({call.dim(2), terms.dim(1)}, 0, terms.dtype());
    return scatterSlices(zeros, indices, terms, Combine::Add);
  };
  Tensor totals = added(where(equal(indices, fromDim(call.dim(3))), 0, rows));
  if (call.flag(4))
    totals = totals / maximum(added(full(indices.shape(), 1, rows.dtype())), 1);
  return convert(totals, call[0].dtype());
}

/// The gradients of the input, the scale and the bias. The mean and the inverse deviation are the
/// arguments from `first` on, and were taken over `axes` of `x`. `shared` are the axes along which
/// the `scale`, which may be absent, is repeated.
Tensors normBackward(const Call &call, Tensor x, size_t first, ArrayRef<int64_t> axes, Tensor scale,
                     ArrayRef<int64_t> shared) {
  x = widen(x);
  Tensor gradient = reshape(widen(call[0]), x.shape());
  auto statistic = [&](size_t position) {
    return reshape(convert(call[position], x.dtype()), sum(x, axes).shape());
  };
  Tensor normal = (x - statistic(first)) * statistic(first + 1);
  Tensor ofBias = sum(gradient, shared);
  Tensor scaled = affine(gradient, scale ? reshape(scale, ofBias.shape()) : scale, {});
  Tensor ofInput = scaled - mean(scaled, axes) - normal * mean(scaled * normal, axes);
  DType dtype = (scale ? scale : call[1]).dtype();
  return {convert(reshape(ofInput * statistic(first + 1), call[1].shape()), call[1].dtype()),
          convert(squeeze(sum(gradient * normal, shared), shared), dtype),
          convert(squeeze(ofBias, shared), dtype)};
}

Values layerNormBackward(const Call &call) {
  Tensor x = call[1];
  checkLeastRank(x, std::ssize(call.dims(2)));
  int64_t first = x.rank() - std::ssize(call.dims(2));
  return normBackward(call, x, 3, axisRange(first, x.rank()), call.optional(5),
                      axisRange(0, first));
}

Values groupNormBackward(const Call &call) {
  Dim groups = call.dim(8);
  Dim channels = divideEvenly(call.dim(6), groups, "the number of channels");
  Tensor x = reshape(call[1], {call.dim(5), groups, channels, call.dim(7)});
  Tensors gradients = normBackward(call, x, 2, {2, 3}, call.optional(4), {0, 3});
  return {gradients[0], flatten(gradients[1]), flatten(gradients[2])};
}

} // namespace

void addGradientRules(Rules &rules) {
  rules.add("convolution_backward", convolutionBackward);
  rules.add("max_pool2d_with_indices_backward", maxPoolBackward);
  rules.add("avg_pool2d_backward", averagePoolBackward);
  rules.add("_adaptive_avg_pool2d_backward", adaptivePoolBackward);
  rules.add("embedding_dense_backward", embeddingBackward);
  rules.add("native_layer_norm_backward", layerNormBackward);
  rules.add("native_group_norm_backward", groupNormBackward);
}

} // namespace tenon::aten
