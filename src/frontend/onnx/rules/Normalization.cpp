#include "frontend/ops/Normalization.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

double epsilonOf(const Node &node) { return node.real("epsilon", 1e-5F); }

Axes trailingAxes(const Node &node) {
  int64_t rank = node[0].rank();
  int64_t axis = node.integer("axis", -1);
  return axisRange(axis == rank ? axis : node[0].axis(axis), rank);
}

/// The input, as precise as `stash_type` asks. The norms compute in f32 at least.
Tensor stashed(const Node &node) {
  return node.dtype("stash_type", DType::F32) == DType::F64 ? convert(node[0], DType::F64)
                                                            : node[0];
}

Values batchNormalization(const Node &node) {
  Tensor x = widen(node[0].rank() == 1 ? unsqueeze(node[0], 1) : node[0]);
  checkLeastRank(x, 2);
  // Before opset 9 each element of a sample may have statistics of its own.
  bool isSpatial = node.flag("spatial", true);
  auto parameter = [&](size_t position) {
    Tensor values = convert(node[position], x.dtype());
    return isSpatial ? perChannel(values, x) : values;
  };
  auto finish = [&](Tensor y) { return reshape(convert(y, node[0].dtype()), node[0].shape()); };
  double momentum = node.real("momentum", 0.9F);
  // Before opset 14 the outputs say whether it trains.
  node.ignore({"is_test"});
  if (!node.flag("training_mode", node.opset < 14 && node.wants(1))) {
    Tensor scale = parameter(1) / sqrt(parameter(4) + epsilonOf(node));
    return finish(affine(x, scale, parameter(2) - parameter(3) * scale));
  }

  Axes axes = axisRange(0, isSpatial ? x.rank() : 2);
  llvm::erase(axes, 1);
  Standardized batch = standardize(x, axes, epsilonOf(node));
  auto like = [&](Tensor values, size_t position) {
    return reshape(convert(values, node[position].dtype()), node[position].shape());
  };
  return {finish(affine(batch.values, parameter(1), parameter(2))),
          like(parameter(3) * momentum + batch.mean * (1 - momentum), 3),
          like(parameter(4) * momentum + batch.variance * (1 - momentum), 4), like(batch.mean, 3),
          like(batch.variance, 4)};
}

Values layerNormalization(const Node &node) {
  Standardized x = standardize(stashed(node), trailingAxes(node), epsilonOf(node));
  DType stash = node.dtype("stash_type", DType::F32);
  return {convert(affine(x.values, node[1], node.optional(2)), node[0].dtype()),
          convert(x.mean, stash), convert(x.inverseDeviation, stash)};
}

Tensor rmsNormalization(const Node &node) {
  Tensor x = divideByRms(stashed(node), trailingAxes(node), epsilonOf(node));
  return convert(affine(x, node[1], {}), node[1].dtype());
}

Tensor instanceNormalization(const Node &node) {
  Tensor x = node[0];
  Tensor values = standardize(x, axisRange(2, x.rank()), epsilonOf(node)).values;
  return convert(affine(values, perChannel(node[1], x), perChannel(node[2], x)), x.dtype());
}

Tensor groupNormalization(const Node &node) {
  Tensor x = node[0];
  int64_t groups = node.positive("num_groups");
  Dim width = divideEvenly(x.dim(1), groups, "the number of channels");
  Tensor grouped = splitAxis(stashed(node), 1, {groups, width});
  Tensor values = standardize(grouped, axisRange(2, grouped.rank()), epsilonOf(node)).values;
  // Before opset 21 there is one scale and one bias for each group.
  if (node.opset >= 21)
    values = reshape(values, x.shape());
  values = affine(values, perChannel(node[1], values), perChannel(node[2], values));
  return convert(reshape(values, x.shape()), x.dtype());
}

Tensor meanVarianceNormalization(const Node &node) {
  // The two flags are of the experimental op, before opset 9.
  Axes axes = node.has("axes")               ? node.integers("axes")
              : node.flag("across_channels") ? Axes{0, 1, 2, 3}
                                             : Axes{0, 2, 3};
  return widened(node[0], [&](Tensor x) {
    Standardized moments = standardize(x, normalizeAxes(axes, x.rank()), 0);
    if (!node.flag("normalize_variance", true))
      return x - moments.mean;
    return (x - moments.mean) / (sqrt(moments.variance) + node.real("epsilon", 1e-9F));
  });
}

Tensor lpNormalization(const Node &node) {
  return widened(node[0], [&](Tensor x) {
    Tensor length = norm(x, node.integer("axis", -1), static_cast<double>(node.positive("p", 2)));
    return where(equal(length, 0), 0, x / length);
  });
}

Tensor localResponseNormalization(const Node &node) {
  int64_t size = node.positive("size");
  return widened(node[0], [&](Tensor x) {
    checkLeastRank(x, 2);
    Tensor zero = scalar(0, x.dtype());
    Tensor energy = generate(x.shape(), [&](Index index) {
      return foldOver(Function::Add, Dim(size), zero, [&](Index tap) {
        return square(loadOr(x, replaced(index, 1, index[1] + tap[0] - (size - 1) / 2), zero));
      });
    });
    double alpha = node.real("alpha", 1e-4F) / static_cast<double>(size);
    return x / power(energy * alpha + node.real("bias", 1), node.real("beta", 0.75));
  });
}

} // namespace

void addNormalizationRules(Rules &rules) {
  rules.add("BatchNormalization", batchNormalization);
  rules.add("LayerNormalization", layerNormalization);
  rules.add("RMSNormalization", rmsNormalization);
  // ONNX Runtime's name for it, from before the standard had one.
  rules.add("SimplifiedLayerNormalization", [](const Node &node) {
    return Values{rmsNormalization(node), inverseRms(node[0], trailingAxes(node), epsilonOf(node))};
  });
  rules.add("InstanceNormalization", instanceNormalization);
  rules.add("GroupNormalization", groupNormalization);
  rules.add("MeanVarianceNormalization", meanVarianceNormalization);
  rules.add("LpNormalization", lpNormalization);
  rules.add("LRN", localResponseNormalization);
}

} // namespace tenon::onnx
