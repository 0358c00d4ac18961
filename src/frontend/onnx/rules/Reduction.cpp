#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Control.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

using Reducer = Tensor (*)(Tensor, ArrayRef<int64_t>);

void addReduction(Rules &rules, StringRef op, Reducer reducer) {
  rules.add(op, [reducer](const Node &node) {
    Tensor x = node[0];
    auto build = [&](ArrayRef<int64_t> axes) {
      Tensor result = reducer(x, axes);
      return node.flag("keepdims", true) ? result : squeeze(result, axes);
    };
    // PyTorch and ONNX Runtime let a scalar be reduced along an axis.
    Tensor axes = node.listOrInput("axes", 1);
    axes = x.rank() == 0 ? Tensor() : listOnPath(axes, x.rank());
    bool isNoOpWithout = node.flag("noop_with_empty_axes");
    if (axes && axes.count() != Dim(0))
      return withAxes(axes, x.rank(), build);
    return build(axisRange(0, isNoOpWithout ? 0 : x.rank()));
  });
}

template <Function function> Tensor reduceBy(Tensor x, ArrayRef<int64_t> axes) {
  return reduce(function, x, axes);
}

template <Function extreme> Tensor argRule(const Node &node) {
  int64_t axis = node.integer("axis", 0);
  Tensor result = argExtreme(extreme, node[0], axis, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? result : squeeze(result, axis);
}

template <Function function> Tensor cumulativeRule(const Node &node) {
  return withAxes(node.scalar(1), node[0].rank(), [&](ArrayRef<int64_t> axes) {
    int64_t axis = axes.front();
    Tensor x = node.flag("reverse") ? flip(node[0], axis) : node[0];
    if (node.flag("exclusive"))
      x = padAxis(x, axis, 1, -1, function == Function::Mul ? 1 : 0);
    x = cumulative(function, x, axis);
    return node.flag("reverse") ? flip(x, axis) : x;
  });
}

} // namespace

void addReductionRules(Rules &rules) {
  addReduction(rules, "ReduceSum", reduceBy<Function::Add>);
  addReduction(rules, "ReduceProd", reduceBy<Function::Mul>);
  addReduction(rules, "ReduceMin", reduceBy<Function::Min>);
  addReduction(rules, "ReduceMax", reduceBy<Function::Max>);
  addReduction(rules, "ReduceMean", mean);
  addReduction(rules, "ReduceLogSumExp", logSumExp);
  addReduction(rules, "ReduceL1",
               [](Tensor x, ArrayRef<int64_t> axes) { return norm(x, axes, 1); });
  addReduction(rules, "ReduceL2",
               [](Tensor x, ArrayRef<int64_t> axes) { return norm(x, axes, 2); });
  addReduction(rules, "ReduceSumSquare", [](Tensor x, ArrayRef<int64_t> axes) {
    return convert(sum(square(widen(x)), axes), x.dtype());
  });
  addReduction(rules, "ReduceLogSum", [](Tensor x, ArrayRef<int64_t> axes) {
    return convert(log(sum(toReal(x), axes)), x.dtype());
  });

  rules.add("ArgMin", argRule<Function::Min>);
  rules.add("ArgMax", argRule<Function::Max>);
  rules.add("CumSum", cumulativeRule<Function::Add>);
  rules.add("CumProd", cumulativeRule<Function::Mul>);
  rules.add("LogCumSumExp", [](const Node &node) {
    return cumulative(logAddExp, node[0], node.integer("axis", -1));
  });
}

} // namespace tenon::onnx
