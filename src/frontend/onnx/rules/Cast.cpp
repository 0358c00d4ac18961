#include "frontend/onnx/Rules.h"

namespace tenon::onnx {

void addCastRules(Rules &rules) {
  rules.add("Cast", [](const Node &node) { return convert(node[0], node.dtype("to")); });
  rules.add("CastLike", [](const Node &node) { return convert(node[0], node[1].dtype()); });
  rules.add("BitCast", [](const Node &node) { return bitcast(node[0], node.dtype("to")); });
}

} // namespace tenon::onnx
