#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor constantRule(const Node &node) {
  for (StringRef name : {"value", "sparse_value"})
    if (node.has(name))
      return constant(node.array(name));
  if (node.has("value_int"))
    return exactInteger(node.integer("value_int"));
  if (node.has("value_ints"))
    return integerVector(node.integers("value_ints"));
  if (node.has("value_float"))
    return scalar(node.real("value_float"), DType::F32);
  check(!node.has("value_string") && !node.has("value_strings"),
        "tensors of strings are not supported");
  check(node.has("value_floats"), "it has no value");
  Reals values = node.reals("value_floats");
  return constant(Array::ofReals(DType::F32, std::ssize(values), values));
}

Tensor constantOfShape(const Node &node) {
  Tensor value = node.has("value") ? constant(node.array("value")) : scalar(0, DType::F32);
  return broadcastTo(reshape(value, {}), node.outputShape(node[0]));
}

Tensor range(const Node &node) {
  Tensor start = widen(node.scalar(0));
  Tensor limit = widen(node.scalar(1));
  Tensor delta = widen(node.scalar(2));
  Dim count;
  if (isFloat(start.dtype())) {
    require(eq(bind(equal(delta, 0)), 0), "its step is 0");
    count = bindSize(convert(maximum(ceil((toReal(limit) - start) / delta), 0), DType::I64));
  } else {
    Dim step = bind(delta);
    Dim distance = bind(limit) - bind(start);
    require(ne(step, 0), "its step is 0");
    count = simplify(ceilDiv(max(select(step, distance, -distance), 0), max(max(step, -step), 1)));
  }
  Tensor values = convert(iota(count), start.dtype());
  if (delta.uniformValue() != 1.0)
    values = values * delta;
  return convert(start.uniformValue() == 0.0 ? values : values + start, node[0].dtype());
}

Tensor eyeLike(const Node &node) {
  Tensor x = node.ranked(0, 2);
  Tensor offsets = iota(x.dim(1)) - unsqueeze(iota(x.dim(0)), 1);
  return convert(equal(offsets, node.integer("k", 0)), node.dtype("dtype", x.dtype()));
}

} // namespace

void addConstantRules(Rules &rules) {
  rules.add("Constant", constantRule);
  rules.add("ConstantOfShape", constantOfShape).sizeInputs = {0};
  rules.add("Range", range).sizeInputs = {0, 1, 2};
  rules.add("EyeLike", eyeLike).readsOnlyShapes = true;
}

} // namespace tenon::onnx
