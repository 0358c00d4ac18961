#include "frontend/onnx/Rules.h"
#include "frontend/ops/NarrowTypes.h"

namespace tenon::onnx {
namespace {

Tensor castTo(const Node &node, DType dtype) {
  using Rounding = Narrowing::Rounding;
  return convertAny(node[0], dtype,
                    {node.flag("saturate", true), node.opset >= 24,
                     node.choice<Rounding>("round_mode", {{"up", Rounding::Up},
                                                          {"down", Rounding::Down},
                                                          {"nearest", Rounding::Nearest}})});
}

Tensor bitCast(const Node &node) {
  Tensor x = node[0];
  DType dtype = node.anyDType("to");
  check(bitsOf(x.dtype()) == bitsOf(dtype), "{0} and {1} differ in width", x.dtype(), dtype);
  if (x.dtype() == DType::Bool)
    x = convert(x, DType::U8);
  return dtype == DType::Bool ? convert(bitcast(x, DType::U8), dtype) : bitcast(x, dtype);
}

} // namespace

void addCastRules(Rules &rules) {
  rules.add("Cast", [](const Node &node) { return castTo(node, node.anyDType("to")); });
  rules.add("CastLike", [](const Node &node) { return castTo(node, node[1].dtype()); });
  rules.add("BitCast", bitCast);
  rules.acceptNarrow({"Cast", "CastLike", "BitCast"});
}

} // namespace tenon::onnx
