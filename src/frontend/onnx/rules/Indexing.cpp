#include "frontend/ops/Indexing.h"
#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Combine combineOf(const Node &node) {
  return node.choice<Combine>("reduction", {{"none", Combine::Replace},
                                            {"add", Combine::Add},
                                            {"mul", Combine::Multiply},
                                            {"min", Combine::Min},
                                            {"max", Combine::Max},
                                            {"mean", Combine::Mean}});
}

Tensor scatterElementsRule(const Node &node) {
  return scatterElements(node[0], node[1], node[2], node.integer("axis", 0), combineOf(node));
}

/// The indices of a node, as tuples of the given length.
Tensor tuplesOf(const Node &node, int64_t length) {
  checkLeastRank(node[1], 1, "the indices");
  return withShape(node[1], replaced(node[1].shape(), node[1].rank() - 1, length));
}

Tensor gatherND(const Node &node) {
  int64_t batchRank = node.integer("batch_dims", 0);
  int64_t most = node[0].rank() - std::clamp<int64_t>(batchRank, 0, node[0].rank());
  return gatherSlices(node[0], tuplesOf(node, valueOnPath(node[1].dim(-1), most)), batchRank);
}

Tensor scatterND(const Node &node) {
  // The ranks imply the length of the tuples.
  int64_t length = node[0].rank() + node[1].rank() - 1 - node[2].rank();
  bool isOpen = !node[1].dim(-1).constant() && length >= 0;
  return scatterSlices(node[0], isOpen ? tuplesOf(node, length) : node[1], node[2],
                       combineOf(node));
}

Tensor oneHot(const Node &node) {
  Tensor indices = convert(node[0], DType::I64);
  Dim depth = bindSize(convert(node.scalar(1), DType::I64));
  int64_t axis = normalizeAxis(node.integer("axis", -1), indices.rank() + 1);
  if (node.opset >= 11)
    indices = where(indices < 0, indices + fromDim(depth), indices);
  Tensor values = withShape(flatten(node[2]), {2});
  return where(equal(unsqueeze(indices, axis), alignAt(iota(depth), axis, indices.rank() + 1)),
               slice(values, 0, 1, 1), slice(values, 0, 0, 1));
}

Tensor trilu(const Node &node) {
  Tensor x = node[0];
  checkLeastRank(x, 2);
  Tensor diagonal = node.optional(1) ? node.scalar(1) : fromDim(0);
  Tensor offsets = iota(x.dim(-1)) - unsqueeze(iota(x.dim(-2)), 1);
  return where(node.flag("upper", true) ? offsets >= diagonal : offsets <= diagonal, x, 0);
}

Tensor reverseSequence(const Node &node) {
  Tensor x = node[0];
  Axes axes =
      normalizeAxes({node.integer("batch_axis", 1), node.integer("time_axis", 0)}, x.rank());
  return reversePrefixes(x, node[1], axes[0], axes[1]);
}

Tensor tensorScatter(const Node &node) {
  Tensor cache = node[0];
  int64_t axis = cache.axis(node.integer("axis", -2));
  check(axis != 0, "the axis cannot be that of the batch");
  bool wraps = node.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  Dim capacity = cache.dim(axis);
  Tensor part = withShape(node[1], replaced(cache.shape(), axis, node[1].dim(axis)));
  require(le(part.dim(axis), capacity), "{} positions do not fit a cache of {}", part.dim(axis),
          capacity);
  Tensor starts = node.optional(2) ? withShape(node[2], cache.dim(0)) : Tensor();
  return update(cache, part.shape(), axisRange(0, cache.rank()), [&](Tensor, Index index) -> Write {
    Dim position = index[axis] + (starts ? bind(starts.at(index[0])) : 0);
    if (wraps)
      position = mod(position, max(capacity, 1));
    for (Condition inside : {ge(position, 0), lt(position, capacity)})
      require(inside, "the position {} is outside a cache of {}", position, capacity);
    return {replaced(index, axis, position), part.at(index)};
  });
}

} // namespace

void addIndexingRules(Rules &rules) {
  rules.add("Gather",
            [](const Node &node) { return gather(node[0], node[1], node.integer("axis", 0)); });
  rules.add("GatherElements", [](const Node &node) {
    return gatherElements(node[0], node[1], node.integer("axis", 0));
  });
  rules.add("GatherND", gatherND);
  rules.add("Scatter", scatterElementsRule);
  rules.add("ScatterElements", scatterElementsRule);
  rules.add("ScatterND", scatterND);
  rules.add("TensorScatter", tensorScatter);
  rules.add("OneHot", oneHot).sizeInputs = {1};
  rules.add("Trilu", trilu);
  rules.add("ReverseSequence", reverseSequence);
  rules.acceptNarrow({"Gather"});
}

} // namespace tenon::onnx
