#include "Graph.h"

namespace tenon::test {
namespace {

using enum Function;

/// Axes of `x`, mostly its last, and how many elements they can hold.
struct Rows {
  Axes axes;
  int64_t length;
};

Rows anyRows(Graph &graph, Bounded x) {
  Axes axes;
  Dim length = 1;
  int64_t certain = graph.random.oneIn(2) ? x->rank() - 1 : graph.anyAxis(x);
  for (int64_t axis : llvm::seq(x->rank()))
    if (axis == certain || graph.random.oneIn(5)) {
      axes.push_back(axis);
      length = length * x->dim(axis);
    }
  return {axes, graph.largest(length)};
}

/// The sum of a long row of f16 could overflow.
Bounded mean(Bounded x, const Rows &rows) {
  if (x->dtype() != DType::F16 || rows.length * x.magnitude < 60000)
    return meanOf(reduce(Add, x.tensor, rows.axes), x, rows.length);
  Bounded wide = mean(x.moved(convert(x.tensor, DType::F32)), rows);
  return rounded(convert(wide.tensor, DType::F16), wide.magnitude, wide.error);
}

void reduceRows(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1});
  Rows rows = anyRows(graph, x);
  Function function = graph.random.pick({Add, Add, Add, Mul, Min, Max});
  if (!infoOf(function).accepts(x->dtype()))
    function = Max;
  Bounded result;
  if (!isFloat(x->dtype()))
    result = {reduce(function, x.tensor, rows.axes)};
  else if (function == Add)
    result = mean(x, rows);
  else if (function == Mul) // Of signs, which neither overflow nor round.
    result = {
        reduce(Mul, where(graph.operand(DType::Bool, x->shape()).tensor, scalar(1, x->dtype()), -1),
               rows.axes),
        1};
  else // An empty row gives an infinity.
    result = x.moved(map(function, {reduce(function, x.tensor, rows.axes),
                                    function == Min ? x.magnitude : -x.magnitude}));
  graph.add(graph.random.oneIn(2) ? result : result.moved(squeeze(result.tensor, rows.axes)));
}

void softmax(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1, .isFloat = true});
  Rows rows = anyRows(graph, x);
  if (x->dtype() == DType::F16 && rows.length > 60000)
    return;
  Tensor powers = exp(x.tensor - reduce(Max, x.tensor, rows.axes));
  double error = 2 * x.error + (2 * x.magnitude + 2) * epsilonOf(x->dtype());
  graph.add(rounded(powers / reduce(Add, powers, rows.axes), 1, error, 12 + rows.length / 4.0));
}

/// A layer norm whose epsilon is 1, so that it amplifies nothing.
void normalise(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1, .isFloat = true});
  Rows rows = anyRows(graph, x);
  Bounded centre = mean(x, rows);
  Bounded centred = rounded(x.tensor - centre.tensor, 2 * x.magnitude, x.error + centre.error);
  Bounded variance = mean({centred.tensor * centred.tensor, std::pow(centred.magnitude, 2)}, rows);
  double relative = variance.error / std::max(variance.magnitude, 1.0);
  graph.add(rounded(centred.tensor / sqrt(variance.tensor + 1), centred.magnitude,
                    2 * centred.error + centred.magnitude * relative, 4));
}

void sortRows(Graph &graph) {
  Bounded x = graph.pick({.minimumRank = 1, .isExact = true});
  Dim count = graph.random.oneIn(2) ? x->dim(-1) : min(x->dim(-1), graph.anyDim());
  graph.add({argsort(convert(x.tensor, DType::I64), count)});
}

} // namespace

const std::vector<Step> reductionSteps = {
    {reduceRows, 8}, {softmax, 3}, {normalise, 3}, {sortRows, 1}};

} // namespace tenon::test
