#include "frontend/ops/Search.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Values topK(const Node &node) {
  Tensor x = node[0];
  // Without it any order will do.
  node.ignore({"sorted"});
  int64_t axis = node.integer("axis", -1);
  Dim count = node.opset < 10 ? node.integer("k") : bind(node.scalar(1));
  Tensor positions = sortedPositions(x, axis, count, node.flag("largest", true));
  return {gatherElements(x, positions, axis), positions};
}

Values uniqueRule(const Node &node) {
  Tensor x = node.has("axis") ? node[0] : flatten(node[0]);
  Unique result = unique(x, node.integer("axis", 0), node.flag("sorted", true));
  return {result.values, result.firstPositions, result.inverse, result.counts};
}

Tensor compress(const Node &node) {
  Tensor x = node.has("axis") ? node[0] : flatten(node[0]);
  check(node[1].dtype() == DType::Bool, "its condition must be bool");
  return gather(x, positionsOf(node.ranked(1, 1)), node.integer("axis", 0));
}

} // namespace

void addSearchRules(Rules &rules) {
  rules.add("TopK", topK).sizeInputs = {1};
  rules.add("Unique", uniqueRule);
  rules.add("NonZero", [](const Node &node) { return nonZero(node[0]); });
  rules.add("Compress", compress);
}

} // namespace tenon::onnx
