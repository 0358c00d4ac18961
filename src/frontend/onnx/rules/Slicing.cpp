#include "frontend/ops/Slicing.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Control.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Dims dimsIn(const Node &node, StringRef name, size_t position) {
  Tensor list = node.listOrInput(name, position);
  check(bool(list), "it has no '{0}'", name);
  return bindAll(list);
}

Tensor sliceRule(const Node &node) {
  Tensor x = node[0];
  Tensor axes = node.listOrInput("axes", 3);
  Dims written = dimsIn(node, "starts", 1);
  Dims writtenEnds = dimsIn(node, "ends", 2);
  Dims writtenSteps = node.optional(4) ? dimsIn(node, "steps", 4) : Dims(written.size(), 1);
  check(writtenEnds.size() == written.size() && writtenSteps.size() == written.size(),
        "its starts, ends and steps differ in number");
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
  if (Tensor sizes = node.listOrInput("split", 1); sizes && sizes.count() != Dim(0)) {
    require(eq(sizes.count(), count), "it has {} sizes for {} outputs", sizes.count(), count);
    return split(x, axis, bindAll(sizes));
  }
  if (!node.has("num_outputs"))
    return splitEvenly(x, axis, count);
  check(node.integer("num_outputs") == count, "'num_outputs' is not its number of outputs, {0}",
        count);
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
  Tensor axes = node.optional(3);
  Dims pads = dimsIn(node, node.opset < 2 ? "paddings" : "pads", 1);
  size_t count = axes ? bindAll(axes).size() : x.rank();
  check(pads.size() == 2 * count, "it has {0} pads for {1} axes", pads.size(), count);
  Dims none(x.rank(), 0);
  Dims low = spreadOverAxes(ArrayRef(pads).take_front(count), axes, none);
  Dims high = spreadOverAxes(ArrayRef(pads).drop_front(count), axes, none);
  if (auto border = node.choice<std::optional<Border>>("mode", {{"constant", std::nullopt},
                                                                {"edge", Border::Edge},
                                                                {"reflect", Border::Reflect},
                                                                {"wrap", Border::Wrap}}))
    return extend(x, low, high, *border);
  Tensor value = node.optional(2) && node[2].count() != Dim(0)
                     ? node.scalar(2)
                     : scalar(node.real("value", 0), x.dtype());
  return pad(x, low, high, value);
}

Tensor centerCropPad(const Node &node) {
  Tensor x = node[0];
  Dims target = spreadOverAxes(bindAll(node[1]), node.listOrInput("axes", 2), x.shape());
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
