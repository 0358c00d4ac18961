#include "frontend/ops/Pooling.h"
#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/onnx/Windows.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Sizes kernelOf(const Node &node) {
  check(!node.integers("kernel_shape").empty(), "the attribute 'kernel_shape' is missing");
  return positives(node, "kernel_shape", spatialRankOf(node[0]));
}

Pool poolOf(const Node &node) {
  Sizes taps = kernelOf(node);
  return {taps, windowOver(node, node[0], dimsOf(taps)),
          node.flag("ceil_mode") && autoPadOf(node) == AutoPad::NotSet};
}

double exponentOf(const Node &node) {
  return node.opset < 2 ? node.real("p", 2) : static_cast<double>(node.positive("p", 2));
}

Values maxPoolRule(const Node &node) {
  Tensor x = node[0];
  Pool pool = poolOf(node);
  bool isColumnMajor = node.flag("storage_order");
  if (!node.wants(1))
    return maxPool(x, pool);
  Tensor planes = reshape(iota(x.dim(0) * x.dim(1)), {x.dim(0), x.dim(1)});
  Tensor starts = alignAt(planes, 0, x.rank()) * fromDim(mergeAxes(x, 2, x.rank()).dim(2));
  return {maxPool(x, pool), starts + maxPoolPositions(x, pool, isColumnMajor)};
}

Tensor lpPool(const Node &node) {
  double p = exponentOf(node);
  return widened(node[0],
                 [&](Tensor x) { return power(sumPool(power(abs(x), p), poolOf(node)), 1 / p); });
}

Tensor maxUnpool(const Node &node) {
  Tensor x = node[0];
  check(llvm::all_of(node.integers("dilations"), [](int64_t step) { return step == 1; }),
        "the op does not take the attribute 'dilations'");
  Sizes taps = kernelOf(node);
  Window window = writtenWindow(node, std::ssize(taps));
  Dims shape = x.shape();
  for (auto [axis, size] : llvm::enumerate(taps))
    shape[2 + axis] =
        (shape[2 + axis] - 1) * window.strides[axis] + size - window.low[axis] - window.high[axis];
  if (Tensor given = node.optional(2))
    shape = bindAll(listOf(given, x.rank(), "sizes"));
  Tensor zeros = full(shape, 0, x.dtype());
  Tensor positions = flatten(node[1]);
  require(ge(bind(reduce(Function::Min, positions, 0)), 0), "an index is negative");
  return reshape(scatterElements(flatten(zeros), positions, flatten(x), 0, Combine::Replace),
                 shape);
}

Axes spatialAxes(Tensor x) {
  checkLeastRank(x, 2);
  return axisRange(2, x.rank());
}

} // namespace

void addPoolingRules(Rules &rules) {
  rules.add("MaxPool", maxPoolRule);
  rules.add("AveragePool", [](const Node &node) {
    return averagePool(node[0], poolOf(node), node.flag("count_include_pad"));
  });
  rules.add("LpPool", lpPool);
  rules.add("MaxUnpool", maxUnpool).sizeInputs = {2};
  rules.add("GlobalAveragePool",
            [](const Node &node) { return mean(node[0], spatialAxes(node[0])); });
  rules.add("GlobalMaxPool",
            [](const Node &node) { return reduce(Function::Max, node[0], spatialAxes(node[0])); });
  rules.add("GlobalLpPool",
            [](const Node &node) { return norm(node[0], spatialAxes(node[0]), exponentOf(node)); });
}

} // namespace tenon::onnx
