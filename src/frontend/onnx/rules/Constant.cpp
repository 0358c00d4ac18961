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

Dim countOfRealSteps(Tensor start, Tensor limit, Tensor delta) {
  require(eq(bind(equal(delta, 0)), 0), "its step is 0");
  Tensor distance = convert(limit, DType::F64) - convert(start, DType::F64);
  Tensor step = convert(delta, DType::F64);
  Tensor count = ceil(distance / step);
  if (delta.dtype() != DType::F64) {
    // In an export that demotes f64, the quotient may be rounded down to a whole number.
    Tensor rest = map(Function::Rem, {distance, step}) / step;
    count = where(equal(count, distance / step) & (rest > 0) & (rest < 0.5), count + 1, count);
  }
  return bindSize(convert(maximum(count, 0), DType::I64));
}

Dim countOfWholeSteps(Tensor start, Tensor limit, Tensor delta) {
  Dim step = bind(delta);
  require(ne(step, 0), "its step is 0");
  // Dims do not wrap, so they serve only where nothing comes near the ends of an i64.
  auto isModest = [](Dim dim) {
    constexpr int64_t most = int64_t{1} << 61;
    if (dim.offset() > most || dim.offset() < -most)
      return false;
    return proves(le(dim, most)) && proves(ge(dim, -most));
  };
  Dim first = bind(start);
  Dim end = bind(limit);
  if (first == 0 && step == 1)
    return simplify(max(end, 0));
  if (isModest(step) && isModest(first.offset()) && isModest(end.offset()) && isModest(end - first))
    return simplify(
        ceilDiv(max(select(step, end - first, first - end), 0), max(max(step, -step), 1)));

  Tensor rises = delta > 0;
  auto bits = [](Tensor x) { return convert(x, DType::U64); };
  Tensor distance = bits(where(rises, limit, start)) - bits(where(rises, start, limit));
  Tensor size = maximum(where(rises, bits(delta), 0 - bits(delta)), 1);
  Tensor count = where(where(rises, start < limit, limit < start), (distance - 1) / size + 1, 0);
  return bindSize(convert(count, DType::I64));
}

Tensor range(const Node &node) {
  // f16 and bf16 are always computed in f32.
  node.ignore({"stash_type"});
  Tensor start = widen(node.scalar(0));
  Tensor delta = widen(node.scalar(2));
  Dim count = (isFloat(start.dtype()) ? countOfRealSteps
                                      : countOfWholeSteps)(start, widen(node.scalar(1)), delta);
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
