#include "frontend/ops/Random.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Loop.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

/// A node's own seed serves the first call. Later calls, and the steps of a loop, get others.
Tensor seedOf(const Node &node) {
  int64_t number = std::holds_alternative<double>(node.attributes.at("seed"))
                       ? Array::ofReals(DType::I64, {}, node.real("seed")).integer(0)
                       : node.integer("seed");
  constexpr uint32_t goldenRatio = 0x9e3779b9;
  Tensor seed = exactInteger(number, DType::U32) + countOfDraws(node.draws) * goldenRatio;
  for (Dim step : enclosingSteps())
    seed = (seed + fromDim(step, DType::U32)) * goldenRatio;
  return seed;
}

/// f64 from 0 up to 1.
Tensor fractions(const Node &node, ArrayRef<Dim> shape) {
  if (node.has("seed"))
    return numpyUniform(shape, seedOf(node));
  Tensor key =
      deriveKey(node.draws, countOfDraws(node.draws), exactInteger(node.number, DType::U32));
  for (Dim step : enclosingSteps())
    key = deriveKey(key, fromDim(step, DType::U32), scalar(0, DType::U32));
  return randomUniform(shape, key);
}

Tensor uniform(const Node &node, ArrayRef<Dim> shape, DType dtype) {
  double low = node.real("low", 0);
  double high = node.real("high", 1);
  Tensor x = convert(fractions(node, shape) * (high - low) + low, dtype);
  // Rounding may reach `high`, which is outside the range.
  return isFloat(dtype) ? where(equal(x, high), low, x) : x;
}

Tensor normal(const Node &node, ArrayRef<Dim> shape, DType dtype) {
  Tensor x = normalFromUniform(fractions(node, joined(Dim(2), shape)));
  return convert(x * node.real("scale", 1) + node.real("mean", 0), dtype);
}

void addDistribution(Rules &rules, const std::string &op,
                     Tensor (*draw)(const Node &, ArrayRef<Dim>, DType)) {
  rules.add(op, [draw](const Node &node) {
    return draw(node, dimsOf(node.integers("shape")), node.dtype("dtype", DType::F32));
  });
  Rule &like = rules.add(op + "Like", [draw](const Node &node) {
    return draw(node, node[0].shape(), node.dtype("dtype", node[0].dtype()));
  });
  like.readsOnlyShapes = true;
}

Tensor bernoulli(const Node &node) {
  Tensor x = node[0];
  return convert(fractions(node, x.shape()) < convert(x, DType::F64),
                 node.dtype("dtype", x.dtype()));
}

Tensor multinomial(const Node &node) {
  Tensor x = convert(node.ranked(0, 2), DType::F64);
  require(ge(x.dim(1), 1), "it has no classes to draw from");
  // As in ONNX Runtime, a class whose logit is not finite is never drawn.
  x = where(abs(x) < infinity, x, -infinity);
  Tensor bounds = unsqueeze(cumulative(Function::Add, softmax(x, 1), 1), 1);
  Tensor draws = fractions(node, {x.dim(0), node.positive("sample_size", 1), 1});
  Tensor classes = squeeze(sum(convert(bounds <= draws, DType::I64), 2), 2);
  return convert(minimum(classes, fromDim(x.dim(1) - 1)), node.dtype("dtype", DType::I32));
}

Values dropout(const Node &node) {
  Tensor x = node[0];
  // These matter only in training, which only the input 2 turns on.
  node.ignore({"seed", "is_test"});
  node.ignoreInputs({1});
  if (!node.optional(2))
    node.ignore({"ratio"});
  auto keepAll = [&] {
    return Tensors{x, full(x.shape(), 1, node.opset < 10 ? x.dtype() : DType::Bool)};
  };
  auto drop = [&] {
    Tensor ratio = node.optional(1) ? convert(node.scalar(1), DType::F64) : scalar(0.5, DType::F64);
    Tensor kept = fractions(node, x.shape()) >= ratio;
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
