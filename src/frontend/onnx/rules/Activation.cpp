#include "frontend/onnx/Rules.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

/// Adds an op that is `apply(node, x)`, computed in f32 for f16 and bf16.
void addPointwise(Rules &rules, StringRef op, Tensor (*apply)(const Node &, Tensor)) {
  rules.add(op, [apply](const Node &node) {
    return widened(node[0], [&](Tensor x) { return apply(node, x); });
  });
}

/// Adds an op over one axis. Before opset 13 it spans that axis and all after it.
void addOverAxis(Rules &rules, StringRef op, Tensor (*apply)(Tensor, ArrayRef<int64_t>)) {
  rules.add(op, [apply](const Node &node) {
    Tensor x = node[0];
    if (node.opset >= 13)
      return apply(x, x.axis(node.integer("axis", -1)));
    int64_t axis = x.axis(node.integer("axis", 1));
    return reshape(apply(mergeAxes(x, axis, x.rank()), axis), x.shape());
  });
}

Tensor hardmax(Tensor x, ArrayRef<int64_t> axes) {
  int64_t axis = axes.front();
  Tensor best = argExtreme(Function::Max, x, axis, /*takeLast=*/false);
  return convert(equal(alignAt(iota(x.dim(axis)), axis, x.rank()), best), x.dtype());
}

Tensor geluOf(const Node &node, Tensor x) {
  return node.choice<bool>("approximate", {{"none", false}, {"tanh", true}}) ? geluByTanh(x)
                                                                             : gelu(x);
}

Tensor prelu(const Node &node) {
  Tensor x = node[0];
  Tensor slope = node[1];
  // Before opset 7 a vector of slopes has one for each channel.
  if (node.opset < 7 && slope.rank() == 1 && x.rank() > 1)
    slope = alignAt(slope, 1, x.rank());
  return leakyRelu(x, broadcastTo(slope, x.shape()));
}

Tensor shrink(const Node &node) {
  Tensor x = toReal(node[0]);
  double bias = node.real("bias", 0);
  double limit = node.real("lambd", 0.5);
  return convert(where(x < -limit, x + bias, where(x > limit, x - bias, 0)), node[0].dtype());
}

} // namespace

void addActivationRules(Rules &rules) {
  rules.add("Relu", [](const Node &node) { return relu(node[0]); });
  rules.add("PRelu", prelu);
  rules.add("Shrink", shrink);
  addPointwise(rules, "Gelu", geluOf);
  addPointwise(rules, "Sigmoid", [](const Node &, Tensor x) { return sigmoid(x); });
  addPointwise(rules, "Softplus", [](const Node &, Tensor x) { return softplus(x); });
  addPointwise(rules, "Softsign", [](const Node &, Tensor x) { return softsign(x); });
  addPointwise(rules, "Mish", [](const Node &, Tensor x) { return x * tanh(softplus(x)); });
  addPointwise(rules, "Swish",
               [](const Node &node, Tensor x) { return swish(x, node.real("alpha", 1)); });
  addPointwise(rules, "Elu",
               [](const Node &node, Tensor x) { return elu(x, node.real("alpha", 1)); });
  addPointwise(rules, "Celu", [](const Node &node, Tensor x) {
    double alpha = node.real("alpha", 1);
    return where(x < 0, map(Function::Expm1, {x / alpha}) * alpha, x);
  });
  addPointwise(rules, "Selu", [](const Node &node, Tensor x) {
    return elu(x, node.real("alpha", 1.67326319217681884765625)) *
           node.real("gamma", 1.05070102214813232421875);
  });
  addPointwise(rules, "LeakyRelu",
               [](const Node &node, Tensor x) { return leakyRelu(x, node.real("alpha", 0.01F)); });
  addPointwise(rules, "ThresholdedRelu", [](const Node &node, Tensor x) {
    return thresholdedRelu(x, node.real("alpha", 1));
  });
  addPointwise(rules, "HardSigmoid", [](const Node &node, Tensor x) {
    return hardSigmoid(x, node.real("alpha", 0.2F), node.real("beta", 0.5));
  });
  addPointwise(rules, "HardSwish",
               [](const Node &, Tensor x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); });

  rules.add("GeGLU", [](const Node &node) {
    return widened(node[0], [&](Tensor x) { return geluOf(node, x) * widen(node[1]); });
  });
  rules.add("SwiGLU", [](const Node &node) {
    return widened(node[0],
                   [&](Tensor x) { return swish(x, node.real("alpha", 1)) * widen(node[1]); });
  });

  addOverAxis(rules, "Softmax", softmax);
  addOverAxis(rules, "LogSoftmax", logSoftmax);
  addOverAxis(rules, "Hardmax", hardmax);
}

} // namespace tenon::onnx
