// The norms, activations and products that ONNX Runtime's optimiser writes.

#include "frontend/onnx/Rules.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

double epsilonOf(const Node &node) { return node.real("epsilon", 1e-12F); }

Tensor biased(Tensor x, Tensor bias) { return affine(widen(x), {}, bias); }

Values skipLayerNormalization(const Node &node) {
  DType dtype = node[0].dtype();
  Tensor total = biased(biased(node[0], node[1]), node.optional(4));
  Standardized x = standardize(total, -1, epsilonOf(node));
  return {convert(affine(x.values, node[2], node.optional(3)), dtype), x.mean, x.inverseDeviation,
          convert(total, dtype)};
}

Values skipSimplifiedLayerNormalization(const Node &node) {
  DType dtype = node[0].dtype();
  Tensor total = biased(biased(node[0], node[1]), node.optional(3));
  Tensor factor = inverseRms(total, -1, epsilonOf(node));
  return {convert(affine(total * factor, node[2], {}), dtype),
          full(factor.shape(), 0, total.dtype()), factor, convert(total, dtype)};
}

Values embedLayerNormalization(const Node &node) {
  Tensor ids = node.ranked(0, 2);
  DType dtype = node[2].dtype();
  Tensor positions = node.optional(8) ? notNegative(node[8], "position") : iota(ids.dim(1));
  Tensor total =
      biased(gather(node[2], notNegative(ids, "token id"), 0), gather(node[3], positions, 0));
  if (node.optional(1))
    total = biased(total, gather(node[4], notNegative(node[1], "segment id"), 0));
  // It serves only shape inference.
  node.ignore({"mask_index_type"});
  Tensor lengths = node.optional(7) ? squeeze(sum(convert(equal(node[7], 1), DType::I32), 1), 1)
                                    : full({ids.dim(0)}, 0, DType::I32);
  return {convert(affine(standardize(total, -1, epsilonOf(node)).values, node[5], node[6]), dtype),
          lengths, convert(total, dtype)};
}

Tensor fusedMatMul(const Node &node) {
  auto operand = [&](size_t position, const std::string &name) {
    Tensor x = node.flag("transBatch" + name) ? moveAxis(node[position], 0, -2) : node[position];
    return node.flag("trans" + name) && x.rank() > 1 ? transposed(x) : x;
  };
  return scaled(matrixProduct(operand(0, "A"), operand(1, "B")), node.real("alpha", 1));
}

Tensor fusedConv(const Node &node) {
  Tensor y =
      affine(node.applyAs("Conv", {node[0], node[1], node.optional(2)}), {}, node.optional(3));
  StringRef op = node.text("activation", "Identity");
  Node activation;
  Texts names = op == "Clip" ? Texts{"min", "max"} : Texts{"alpha", "beta"};
  for (auto [name, value] : llvm::zip(names, node.reals("activation_params")))
    activation.attributes[name] = value;
  return activation.applyAs(op, y);
}

Tensor fusedGemm(const Node &node) {
  Node activation;
  for (std::string name : {"alpha", "beta", "gamma"})
    if (node.has("activation_" + name))
      activation.attributes[name] = node.real("activation_" + name);
  return activation.applyAs(node.text("activation", "Identity"),
                            node.applyAs("Gemm", node.values()));
}

void addBiasedActivation(Rules &rules, StringRef op, Tensor (*activation)(Tensor)) {
  rules.add(op, [activation](const Node &node) {
    return convert(activation(biased(node[0], node.optional(1))), node[0].dtype());
  });
}

} // namespace

void addFusedRules(Rules &rules) {
  rules.add("com.microsoft.SkipLayerNormalization", skipLayerNormalization);
  rules.add("com.microsoft.SkipSimplifiedLayerNormalization", skipSimplifiedLayerNormalization);
  rules.add("com.microsoft.EmbedLayerNormalization", embedLayerNormalization);
  rules.add("com.microsoft.FusedMatMul", fusedMatMul);
  rules.add("com.microsoft.FusedConv", fusedConv);
  rules.add("com.microsoft.FusedGemm", fusedGemm);
  addBiasedActivation(rules, "com.microsoft.Gelu", gelu);
  addBiasedActivation(rules, "com.microsoft.BiasGelu", gelu);
  addBiasedActivation(rules, "com.microsoft.FastGelu", geluByTanh);
  rules.add("com.microsoft.QuickGelu", [](const Node &node) {
    return widened(node[0], [&](Tensor x) { return swish(x, node.real("alpha", 1.702F)); });
  });
}

} // namespace tenon::onnx
