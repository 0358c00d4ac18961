#include "frontend/ops/Slicing.h"
#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Control.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor sliceRule(const Node &node) {
  Tensor x = node[0];
  Dims written = bindAll(listOnPath(node.requiredList("starts", 1), x.rank()));
  auto asMany = [&](StringRef name, size_t position) {
    return listOf(node.requiredList(name, position), written.size(), name);
  };
  Tensor axes = node.listOrInput("axes", 3) ? asMany("axes", 3) : Tensor();
  Dims writtenEnds = bindAll(asMany("ends", 2));
  Dims writtenSteps = node.optional(4) ? bindAll(asMany("steps", 4)) : Dims(written.size(), 1);
  Dims starts = spreadOverAxes(written, axes, Dims(x.rank(), 0));
  Dims ends = spreadOverAxes(writtenEnds, axes, Dims(x.rank(), INT64_MAX));
  Dims steps(x.rank(), 1);
  if (llvm::any_of(writtenSteps, [](Dim step) { return step != Dim(1); }))
    steps = spreadOverAxes(writtenSteps, axes, steps);
  for (int64_t axis : llvm::seq(x.rank()))
    x = sliceClamped(x, axis, starts[axis], ends[axis], steps[axis]);
  return x;
}

Tensors splitRule(const Node &node) {
  Tensor x = node[0];
  int64_t axis = node.integer("axis", 0);
  int64_t count = node.outputCount();
  check(node.integer("num_outputs", count) == count,
        "'num_outputs' is not its number of outputs, {0}", count);
  if (Tensor sizes = node.listOrInput("split", 1); sizes && sizes.count() != Dim(0))
    return split(x, axis, bindAll(listOf(sizes, count, "sizes")));
  if (!node.has("num_outputs"))
    return splitEvenly(x, axis, count);
  Dims sizes(count, simplify(ceilDiv(x.dim(axis), count)));
  sizes.back() = x.dim(axis) - sizes.front() * (count - 1);
  return split(x, axis, sizes);
}

Tensor concatRule(const Node &node) {
  // Old exporters pass an empty vector for "nothing", whatever the rank of the other parts.
  Tensors parts = node.tensors();
  if (llvm::any_of(parts, [](Tensor part) { return part.rank() > 1; }))
    llvm::erase_if(parts, [](Tensor part) { return part.shape() == Dims{0}; });
  return concat(parts, node.opset < 4 ? node.integer("axis", 1) : node.integer("axis"));
}

Tensor padRule(const Node &node) {
  Tensor x = node[0];
  Tensor list = node.requiredList(node.opset < 2 ? "paddings" : "pads", 1);
  Tensor axes = node.optional(3);
  int64_t count = x.rank();
  if (axes) {
    require(eq(list.count(), 2 * axes.count()), "it has {} pads for {} axes", list.count(),
            axes.count());
    count = valueOnPath(axes.count(), x.rank());
  }
  Dims pads = bindAll(listOf(list, 2 * count, "pads"));
  Dims none(x.rank(), 0);
  Dims low = spreadOverAxes(ArrayRef(pads).take_front(count), axes, none);
  Dims high = spreadOverAxes(ArrayRef(pads).drop_front(count), axes, none);
  if (auto border = node.choice<std::optional<Border>>("mode", {{"constant", std::nullopt},
                                                                {"edge", Border::Edge},
                                                                {"reflect", Border::Reflect},
                                                                {"wrap", Border::Wrap}})) {
    node.ignore({"value"});
    node.ignoreInputs({2});
    return extend(x, low, high, *border);
  }
  Tensor value = node.optional(2) && node[2].count() != Dim(0)
                     ? node.scalar(2)
                     : scalar(node.real("value", 0), x.dtype());
  return pad(x, low, high, value);
}

Tensor centerCropPad(const Node &node) {
  Tensor x = node[0];
  Tensor axes = node.listOrInput("axes", 2);
  Dims target = spreadOverAxes(bindAll(listOf(node[1], axes ? axes.count() : x.rank(), "sizes")),
                               axes, x.shape());
  Dims low;
  Dims high;
  for (auto [size, wanted] : llvm::zip(x.shape(), target)) {
    require(ge(wanted, 0), "the shape {} has a negative size", target);
    Dim growth = wanted - size;
    low.push_back(simplify(select(growth, floorDiv(growth, 2), ceilDiv(growth, 2))));
    high.push_back(growth - low.back());
  }
  return pad(x, low, high, scalar(0, x.dtype()));
}

} // namespace

void addSlicingRules(Rules &rules) {
  rules.add("Slice", sliceRule).sizeInputs = {1, 2, 4};
  rules.add("Split", splitRule).sizeInputs = {1};
  rules.add("Concat", concatRule);
  rules.add("Pad", padRule).sizeInputs = {1};
  rules.add("CenterCropPad", centerCropPad).sizeInputs = {1};
  rules.acceptNarrow({"Slice", "Split", "Concat", "Pad"});
}

} // namespace tenon::onnx
