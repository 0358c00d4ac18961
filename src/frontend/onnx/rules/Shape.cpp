#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Control.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor shape(const Node &node) {
  Dims dims = node[0].shape();
  int64_t rank = std::ssize(dims);
  auto bound = [&](StringRef name, int64_t otherwise) {
    int64_t axis = node.integer(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return fromDims(ArrayRef(dims)
                      .take_front(bound("end", rank))
                      .drop_front(std::min(bound("start", 0), bound("end", rank))));
}

/// Whether `x` is sure to be empty where `size` is 0.
bool isEmptyWithout(Tensor x, Dim size) {
  return dividePolynomials(x.count(), size).remainder == 0 || llvm::any_of(x.shape(), [&](Dim dim) {
           return dim.kind() == Dim::Kind::Broadcast && llvm::is_contained(dim.operands(), size);
         });
}

/// `entry`, or `copied` if that is 0. It gets a symbol where choices could nest.
Dim chosenSize(Dim entry, Dim copied) {
  if (copied.isSymbol() || copied.constant())
    return simplify(select(entry - 1, entry, copied));
  return bindSize(
      where(holds(eq(entry, 0)), fromDim(copied, DType::U64), fromDim(entry, DType::U64)));
}

Tensor reshapeRule(const Node &node) {
  Dims target = node.outputShape(node.requiredList("shape", 1));
  bool zeroCopies = !node.flag("allowzero");
  // A size from shapes may be 0 when the model runs. Where the input need not be empty then, and no
  // stack of layers has to carry the choice, the choice is made.
  if (zeroCopies && node.isNearEnd)
    for (auto [entry, copied] : llvm::zip(target, node[0].shape()))
      if (!entry.constant() && proves(ge(entry, 0)) && !isEmptyWithout(node[0], entry))
        entry = chosenSize(entry, copied);
  return reshapeInferring(node[0], target, zeroCopies);
}

Tensor flattenRule(const Node &node) {
  Tensor x = node[0];
  int64_t axis = node.integer("axis", 1);
  if (axis != x.rank())
    axis = x.axis(axis);
  return mergeAxes(mergeAxes(x, axis, x.rank()), 0, axis);
}

Tensor squeezeRule(const Node &node) {
  Tensor x = node[0];
  if (Tensor axes = listOnPath(node.listOrInput("axes", 1), x.rank());
      axes && axes.count() != Dim(0))
    return withAxes(axes, x.rank(), [&](ArrayRef<int64_t> known) { return squeeze(x, known); });
  Axes axes;
  for (int64_t axis : llvm::seq(x.rank()))
    if (equalOnPath(x.dim(axis), 1))
      axes.push_back(axis);
  return squeeze(x, axes);
}

Tensor unsqueezeRule(const Node &node) {
  Tensor axes = listOnPath(node.requiredList("axes", 1),
                           std::max<int64_t>(node.mostRank() - node[0].rank(), 0));
  return withAxes(axes, node[0].rank() + axes.count().offset(),
                  [&](ArrayRef<int64_t> known) { return unsqueeze(node[0], known); });
}

Tensor transposeRule(const Node &node) {
  Axes order = node.integers("perm");
  if (order.empty())
    order = llvm::to_vector<4>(llvm::reverse(llvm::seq(node[0].rank())));
  return transpose(node[0], order);
}

Tensor expand(const Node &node) {
  Dims target = bindAll(listOnPath(node[1], node.mostRank()));
  for (Dim size : target)
    require(ge(size, 0), "the shape {} has a negative size", target);
  return broadcastTo(node[0], broadcastShapes(node[0].shape(), target));
}

Tensor tileRule(const Node &node) {
  return tile(node[0], bindAll(listOf(node[1], node[0].rank(), "repeats")));
}

/// Whether the block's axes come before the channels, in the axis that holds both.
bool hasBlockFirst(const Node &node) {
  return node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
}

Tensor depthToSpace(const Node &node) {
  Tensor x = node.ranked(0, 4);
  Dim block = node.positive("blocksize");
  Dim channels = divideEvenly(x.dim(1), block * block, "the number of channels");
  Tensor blocks = hasBlockFirst(node)
                      ? transpose(splitAxis(x, 1, {block, block, channels}), {0, 3, 4, 1, 5, 2})
                      : transpose(splitAxis(x, 1, {channels, block, block}), {0, 1, 4, 2, 5, 3});
  return mergeAxes(mergeAxes(blocks, 4, 6), 2, 4);
}

Tensor spaceToDepth(const Node &node) {
  Tensor x = node.ranked(0, 4);
  Dim block = node.positive("blocksize");
  Dim height = divideEvenly(x.dim(2), block, "the height");
  Dim width = divideEvenly(x.dim(3), block, "the width");
  Tensor blocks = reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  Axes order = hasBlockFirst(node) ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return mergeAxes(transpose(blocks, order), 1, 4);
}

} // namespace

void addShapeRules(Rules &rules) {
  rules.add("Shape", shape).readsOnlyShapes = true;
  rules.add("Size", [](const Node &node) { return fromDim(node[0].count()); }).readsOnlyShapes =
      true;
  rules.add("Reshape", reshapeRule).sizeInputs = {1};
  rules.add("Flatten", flattenRule);
  rules.add("Squeeze", squeezeRule);
  rules.add("Unsqueeze", unsqueezeRule);
  rules.add("Transpose", transposeRule);
  rules.add("Expand", expand).sizeInputs = {1};
  rules.add("Tile", tileRule).sizeInputs = {1};
  rules.add("DepthToSpace", depthToSpace);
  rules.add("SpaceToDepth", spaceToDepth);
  rules.acceptNarrow(
      {"Shape", "Size", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"});
}

} // namespace tenon::onnx
