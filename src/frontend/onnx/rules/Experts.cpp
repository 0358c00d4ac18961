// ONNX Runtime's mixtures of experts, with the meaning that its CPU kernels give them.

#include "core/Groups.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

enum class Activation : uint8_t { Relu, Gelu, Silu, Identity, SwiGlu };

/// One of the two linear layers of all the experts.
struct Layer {
  /// `[experts, outputs, inputs]`, as f32.
  Tensor weights;
  /// May be absent.
  Tensor bias;
};

/// The experts that each token goes to, and the share of each. Both are `[tokens, k]`.
struct Routing {
  Tensor experts;
  Tensor shares;
};

Activation activationOf(const Node &node) {
  using enum Activation;
  auto activation = node.choice<Activation>(
      "activation_type",
      {{"relu", Relu}, {"gelu", Gelu}, {"silu", Silu}, {"identity", Identity}, {"swiglu", SwiGlu}});
  check(node.integer("swiglu_fusion", 0) == 1 || activation != SwiGlu,
        "only the interleaved SwiGLU is supported; the attribute 'swiglu_fusion' must be 1");
  for (StringRef name : {"use_sparse_mixer", "swiglu_limit_after_activation"})
    check(!node.flag(name), "the attribute '{0}' is not supported, unless it is 0", name);
  if (activation != SwiGlu)
    node.ignore({"activation_alpha", "activation_beta", "swiglu_limit"});
  return activation;
}

Tensor activate(const Node &node, Tensor x) {
  switch (activationOf(node)) {
  case Activation::Relu:
    return relu(x);
  case Activation::Gelu:
    return geluByTanh(x);
  case Activation::Silu:
    return swish(x);
  case Activation::Identity:
    return x;
  case Activation::SwiGlu:
    break;
  }
  double limit = node.real("swiglu_limit", infinity);
  auto everyOther = [&](Dim first) { return slice(x, 1, first, floorDiv(x.dim(1), 2), 2); };
  return swish(minimum(everyOther(0), limit), node.real("activation_alpha", 1)) *
         (clip(everyOther(1), -limit, limit) + node.real("activation_beta", 0));
}

/// The `[experts, outputs, inputs]` of both layers. An element of the input `down`, which has the
/// weights of the second, holds `packing` of them.
std::pair<Dims, Dims> layerShapes(const Node &node, Tensor down, int64_t packing) {
  checkLeastRank(node[0], 2);
  Dim hidden = node[0].dim(-1).constant() ? node[0].dim(-1) : down.dim(1);
  require(eq(node[0].dim(-1), hidden), "its input has {} features, and the experts take {}",
          node[0].dim(-1), hidden);
  Dim inner = divideEvenly(down.dim(1) * down.dim(2) * packing, hidden, "size of an expert");
  Dim fused = activationOf(node) == Activation::SwiGlu ? 2 * inner : inner;
  return {{down.dim(0), fused, hidden}, {down.dim(0), hidden, inner}};
}

/// Older files declare `[experts, inputs, outputs]` for the same order of elements.
Tensor storedWeights(Tensor given, ArrayRef<Dim> shape, int64_t packing) {
  Dims stored = {shape[0], shape[1], divideEvenly(shape[2], packing, "size of a row of weights")};
  Dims older = {shape[0], shape[2], floorDiv(shape[1], packing)};
  return given.shape() == older ? reshape(given, stored) : withShape(given, stored);
}

/// The `k` best for each token. Of equal ones, ONNX Runtime takes the last.
Tensor bestExperts(const Node &node, Tensor scores) {
  return fromDim(scores.dim(1) - 1) -
         sortedPositions(flip(scores, 1), 1, node.positive("k", 1), true);
}

Tensor mix(const Node &node, const Routing &routing, const Layer &up, const Layer &down) {
  Tensor x = mergeAxes(widen(node[0]), 0, node[0].rank() - 1);
  Dim groups = up.weights.dim(0);
  withShape(node[1], {x.dim(0), groups});
  Tensor ids = flatten(routing.experts);
  Grouping grouping = sortIntoGroups(ids, groups);
  auto project = [&](Tensor rows, const Layer &layer) {
    rows = groupedMatmul(rows, transposed(layer.weights), grouping.ends);
    if (!layer.bias)
      return rows;
    Tensor bias = withShape(widen(layer.bias), {groups, rows.dim(1)});
    return rows + gather(bias, gather(ids, grouping.order, 0), 0);
  };
  Tensor rows = gather(x, grouping.order / node.positive("k", 1), 0);
  rows = project(activate(node, project(rows, up)), down);
  Tensor answers = gather(rows, reshape(grouping.places, routing.experts.shape()), 0);
  Tensor mixed = sum(answers * unsqueeze(routing.shares, 2), 1);
  return convert(reshape(mixed, node[0].shape()), node[0].dtype());
}

Tensor mixtureOfExperts(const Node &node) {
  auto [upShape, downShape] = layerShapes(node, node.ranked(4, 3), 1);
  Tensor scores = softmax(widen(node.ranked(1, 2)), 1);
  Tensor experts = bestExperts(node, scores);
  Tensor shares = gatherElements(scores, experts, 1);
  if (node.flag("normalize_routing_weights"))
    shares = shares / sum(shares, 1);
  return mix(node, {experts, shares}, {widen(storedWeights(node[2], upShape, 1)), node.optional(3)},
             {widen(storedWeights(node[4], downShape, 1)), node.optional(5)});
}

/// The codes are the input at `position`, and are followed by their scales and the bias.
Layer quantizedLayer(const Node &node, size_t position, Tensor zeroPoints, ArrayRef<Dim> shape,
                     int64_t bits) {
  Tensor codes = unpackBits(storedWeights(node[position], shape, 8 / bits), bits, shape[2]);
  Tensor scales = convert(node[position + 1], DType::F32);
  int64_t blockSize = node.integer("block_size", 0);
  bool hasBlocks = blockSize > 0 && scales.rank() == 3;
  Dims blocks = {shape[0], shape[1], hasBlocks ? ceilDiv(shape[2], blockSize) : 1};
  scales = withShape(scales.rank() == 2 ? unsqueeze(scales, 2) : scales, blocks);
  if (!zeroPoints)
    zeroPoints = scalar(1 << (bits - 1), DType::U8);
  else if (hasBlocks)
    zeroPoints = withShape(unpackBits(zeroPoints, bits, blocks[2]), blocks);
  else
    zeroPoints = withShape(unsqueeze(unpackBits(zeroPoints, bits, blocks[1]), -1), blocks);
  return {dequantizeBytes(codes, {scales, zeroPoints, {1, 1, hasBlocks ? blockSize : 1}, bits}),
          node.optional(position + 2)};
}

/// Unlike MoE, it takes the softmax of the chosen scores alone, whatever its attribute says.
Routing quantizedRouting(const Node &node) {
  Tensor scores = widen(node.ranked(1, 2));
  Tensor experts = bestExperts(node, scores);
  bool normalizes = node.flag("normalize_routing_weights");
  if (!node.optional(14))
    return {experts, softmax(gatherElements(scores, experts, 1), 1)};
  Tensor shares = gatherElements(withShape(widen(node[14]), scores.shape()), experts, 1);
  if (Tensor total = normalizes ? sum(shares, 1) : Tensor())
    shares = where(equal(total, 0), 0, shares / total);
  // An expert without a positive share is left out.
  return {experts, relu(shares)};
}

Tensor quantizedMixtureOfExperts(const Node &node) {
  StringRef type = node.text("quant_type", "int");
  check(type == "int", "the attribute 'quant_type' is '{0}', and only 'int' is supported", type);
  check(
      node.integer("weights_prepacked", -1) != 1,
      "the attribute 'weights_prepacked' says that its codes are laid out for a GPU, which is not "
      "supported; quantise the model without that");
  // The first only allows less precision. The second is about an input that is refused.
  node.ignore({"accuracy_level", "fc3_expert_weight_bits"});
  auto bitsOfLayer = [&](StringRef name) {
    int64_t bits = node.positive(name, node.positive("expert_weight_bits", 4));
    check(bits == 2 || bits == 4 || bits == 8, "its codes must have 2, 4 or 8 bits, not {0}", bits);
    return bits;
  };
  int64_t upBits = bitsOfLayer("fc1_expert_weight_bits");
  int64_t downBits = bitsOfLayer("fc2_expert_weight_bits");
  auto [upShape, downShape] = layerShapes(node, node.ranked(5, 3), 8 / downBits);
  Routing routing = quantizedRouting(node);
  Layer up = quantizedLayer(node, 2, node.optional(11), upShape, upBits);
  return mix(node, routing, up, quantizedLayer(node, 5, node.optional(12), downShape, downBits));
}

} // namespace

void addExpertsRules(Rules &rules) {
  rules.add("com.microsoft.MoE", mixtureOfExperts);
  rules.add("com.microsoft.QMoE", quantizedMixtureOfExperts);
}

} // namespace tenon::onnx
