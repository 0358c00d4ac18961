#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"

namespace tenon::onnx {
namespace {

Tensor isInfinite(const Node &node) {
  Tensor x = decodeNarrow(node[0]);
  Tensor result = full(x.shape(), 0, DType::Bool);
  if (node.flag("detect_positive", true))
    result = equal(x, infinity);
  return node.flag("detect_negative", true) ? result | equal(x, -infinity) : result;
}

} // namespace

void addLogicRules(Rules &rules) {
  rules.add("Equal", [](const Node &node) { return equal(node[0], node.right()); });
  rules.add("Less", [](const Node &node) { return node[0] < node.right(); });
  rules.add("Greater", [](const Node &node) { return node[0] > node.right(); });
  rules.add("LessOrEqual", [](const Node &node) { return node[0] <= node[1]; });
  rules.add("GreaterOrEqual", [](const Node &node) { return node[0] >= node[1]; });
  rules.add("IsNaN", [](const Node &node) { return isNaN(decodeNarrow(node[0])); });
  rules.add("IsInf", isInfinite);
  rules.add("Where", [](const Node &node) { return where(node[0], node[1], node[2]); });

  for (std::string prefix : {"", "Bitwise"}) {
    rules.add(prefix + "And", [](const Node &node) { return node[0] & node.right(); });
    rules.add(prefix + "Or", [](const Node &node) { return node[0] | node.right(); });
    rules.add(prefix + "Xor", [](const Node &node) { return node[0] ^ node.right(); });
    rules.add(prefix + "Not", [](const Node &node) { return ~node[0]; });
  }
  rules.add("BitShift", [](const Node &node) {
    check(node.has("direction"), "the attribute 'direction' is missing");
    return map(node.choice<Function>(
                   "direction", {{"LEFT", Function::ShiftLeft}, {"RIGHT", Function::ShiftRight}}),
               {node[0], node[1]});
  });
  rules.acceptNarrow({"IsNaN", "IsInf"});
}

} // namespace tenon::onnx
