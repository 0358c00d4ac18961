#include "frontend/ops/Random.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Loop.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

#include "llvm/Support/DJB.h"

namespace tenon::onnx {
namespace {

/// Nodes without a seed differ from each other, and so do the steps of a loop.
Tensor seedOf(const Node &node) {
  int64_t number = llvm::djbHash(node.description);
  if (node.has("seed"))
    number = std::holds_alternative<double>(node.attributes.at("seed"))
                 ? Array::ofReals(DType::I64, {}, node.real("seed")).integer(0)
                 : node.integer("seed");
  constexpr uint32_t goldenRatio = 0x9e3779b9;
  Tensor seed = exactInteger(number, DType::U32);
  for (Dim step : enclosingSteps())
    seed = (seed + fromDim(step, DType::U32)) * goldenRatio;
  return seed;
}

Tensor uniform(const Node &node, ArrayRef<Dim> shape) {
  double low = node.real("low", 0);
  return randomUniform(shape, seedOf(node)) * (node.real("high", 1) - low) + low;
}

Tensor normal(const Node &node, ArrayRef<Dim> shape) {
  return randomNormal(shape, seedOf(node)) * node.real("scale", 1) + node.real("mean", 0);
}

void addDistribution(Rules &rules, const std::string &op,
                     Tensor (*draw)(const Node &, ArrayRef<Dim>)) {
  rules.add(op, [draw](const Node &node) {
    return convert(draw(node, dimsOf(node.integers("shape"))), node.dtype("dtype", DType::F32));
  });
  Rule &like = rules.add(op + "Like", [draw](const Node &node) {
    return convert(draw(node, node[0].shape()), node.dtype("dtype", node[0].dtype()));
  });
  like.readsOnlyShapes = true;
}

Tensor bernoulli(const Node &node) {
  Tensor x = node[0];
  return convert(randomUniform(x.shape(), seedOf(node)) < convert(x, DType::F64),
                 node.dtype("dtype", x.dtype()));
}

Tensor multinomial(const Node &node) {
  Tensor x = convert(node.ranked(0, 2), DType::F64);
  require(ge(x.dim(1), 1), "it has no classes to draw from");
  Tensor bounds = unsqueeze(cumulative(Function::Add, softmax(x, 1), 1), 1);
  Tensor draws = randomUniform({x.dim(0), node.positive("sample_size", 1), 1}, seedOf(node));
  Tensor classes = squeeze(sum(convert(bounds <= draws, DType::I64), 2), 2);
  return convert(minimum(classes, fromDim(x.dim(1) - 1)), node.dtype("dtype", DType::I32));
}

Values dropout(const Node &node) {
  Tensor x = node[0];
  auto keepAll = [&] {
    return Tensors{x, full(x.shape(), 1, node.opset < 10 ? x.dtype() : DType::Bool)};
  };
  auto drop = [&] {
    Tensor ratio = node.optional(1) ? convert(node.scalar(1), DType::F64) : scalar(0.5, DType::F64);
    Tensor kept = randomUniform(x.shape(), seedOf(node)) >= ratio;
    return Tensors{where(kept, x * convert(1 / (1 - ratio), x.dtype()), 0), kept};
  };
  return node.optional(2) ? ifElse(node[2], drop, keepAll) : keepAll();
}

} // namespace

void addRandomRules(Rules &rules) {
  addDistribution(rules, "RandomUniform", uniform);
  addDistribution(rules, "RandomNormal", normal);
  rules.add("Bernoulli", bernoulli);
  rules.add("Multinomial", multinomial);
  rules.add("Dropout", dropout);
}

} // namespace tenon::onnx
