// Experimental ops that ONNX dropped in opset 10. Older files have them, and ONNX Runtime runs
// them.

#include "frontend/onnx/Rules.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor imageScaler(const Node &node) {
  Tensor x = scaled(node[0], node.real("scale", 1));
  Reals biases = node.reals("bias");
  if (biases.empty())
    return x;
  return x + perChannel(constant(Array::ofReals(x.dtype(), std::ssize(biases), biases)), x);
}

Tensor crop(const Node &node) {
  Tensor x = node.ranked(0, 4);
  // Left, top, right and bottom.
  Dims border = dimsOf(node.integers("border", 4, 0));
  for (int64_t axis : {2, 3}) {
    Dim start = border[3 - axis];
    Dim size = node.has("scale") ? node.integers("scale", 2, 0)[axis - 2]
                                 : x.dim(axis) - start - border[5 - axis];
    for (Condition fits : {ge(start, 0), ge(size, 0), le(start + size, x.dim(axis))})
      require(fits, "it cannot take {} from position {} of an axis of {}", size, start,
              x.dim(axis));
    x = slice(x, axis, start, size);
  }
  return x;
}

} // namespace

void addRetiredRules(Rules &rules) {
  rules.add("Scale", [](const Node &node) { return scaled(node[0], node.real("scale", 1)); });
  rules.add("Affine", [](const Node &node) {
    return node[0] * node.real("alpha", 1) + node.real("beta", 0);
  });
  rules.add("ScaledTanh", [](const Node &node) {
    return tanh(node[0] * node.real("beta")) * node.real("alpha");
  });
  rules.add("ParametricSoftplus", [](const Node &node) {
    return softplus(node[0] * node.real("beta")) * node.real("alpha");
  });
  rules.add("ImageScaler", imageScaler);
  rules.add("Crop", crop);
  rules.add("DynamicSlice", [](const Node &node) { return node.applyAs("Slice", node.values()); })
      .sizeInputs = {1, 2};
}

} // namespace tenon::onnx
