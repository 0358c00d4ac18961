#include "frontend/onnx/Rules.h"
#include "frontend/ops/Activations.h"
#include "frontend/ops/Attention.h"
#include "frontend/ops/Convolution.h"
#include "frontend/ops/Loop.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

Values linearAttention(const Node &node) {
  auto [isGated, isDelta] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}},
                                                         {"linear", {false, false}}});
  // A hint for other engines.
  node.ignore({"chunk_size"});
  int64_t keyHeads = node.positive("kv_num_heads");
  int64_t heads = node.flag("v_num_heads") ? node.positive("v_num_heads") : keyHeads;
  Dim batch = node.ranked(0, 3).dim(0);
  Dim length = node[0].dim(1);
  auto headsOf = [&](size_t position, Dim count) {
    Tensor x = withShape(node[position], {batch, length, node[position].dim(-1)});
    return splitHeads(convert(x, DType::F32), count);
  };
  int64_t queryHeads = node.positive("q_num_heads");
  Tensor query = shareHeads(headsOf(0, queryHeads), std::max(queryHeads, heads));
  Tensor key = shareHeads(headsOf(1, keyHeads), heads);
  Tensor value = headsOf(2, heads);
  Tensor decay = isGated ? exp(headsOf(4, heads)) : Tensor();
  Tensor rate = isDelta ? headsOf(5, node[5].dim(-1)) : Tensor();

  Dims shape{batch, heads, key.dim(3), value.dim(3)};
  Tensor past = node.optional(3) ? withShape(node[3], shape) : full(shape, 0, node[0].dtype());
  Dim group = divideEvenly(query.dim(1), heads, "the number of query heads");
  auto takeToken = [&](Dim step, ArrayRef<Value> carried) {
    auto column = [&](Tensor x) { return unsqueeze(pick(x, 2, step), 3); };
    Tensor state = carried[0].tensor;
    if (decay)
      state = state * broadcastTo(column(decay), shape);
    Tensor change = slice(value, 2, step, 1);
    if (rate)
      change = broadcastTo(column(rate), change.shape()) *
               (change - matmul(slice(key, 2, step, 1), state));
    state = state + column(key) * change;
    Iteration iteration{state, {matmul(splitAxis(pick(query, 2, step), 1, {heads, group}), state)}};
    if (node.wants(2))
      iteration.collected.push_back(convert(state, past.dtype()));
    return iteration;
  };
  Iteration whole =
      runLoop({.limit = length, .initial = convert(past, DType::F32), .collects = true}, takeToken);

  double scale = node.real("scale", 0);
  Tensor output = mergeAxes(moveAxis(whole.collected[0], 0, 1), 2, 5);
  output = scale != 0 ? output * scale : output / sqrt(fromDim(key.dim(3), DType::F32));
  return {convert(output, node[0].dtype()), convert(whole.carried[0].tensor, past.dtype()),
          node.wants(2) ? moveAxis(whole.collected[1], 0, 1) : Tensor()};
}

Values causalConvWithState(const Node &node) {
  Tensor x = node.ranked(0, 3);
  Tensor weights = node.ranked(1, 3);
  std::optional<int64_t> channels = weights.dim(0).constant();
  check(channels.has_value(), "its number of channels must be constant");
  int64_t dilation = node.positive("dilation", 1);
  require(ge(weights.dim(2), 1), "its window is empty");
  Dims history{x.dim(0), x.dim(1), (weights.dim(2) - 1) * dilation};
  Tensor past = node.optional(3) ? withShape(node[3], history) : full(history, 0, x.dtype());
  Tensor samples = concat({past, x}, 2);

  // The window must fit even where there is no input, and then gives one result to drop.
  Dim spare = simplify(max(1 - x.dim(2), 0));
  Tensor y = convolve(widen(samples), widen(weights), widen(node.optional(2)),
                      {{1}, {dilation}, {0}, {spare}}, *channels);
  y = slice(y, 2, 0, x.dim(2));
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}}))
    y = swish(y);
  return {convert(y, x.dtype()), slice(samples, 2, x.dim(2), history[2])};
}

} // namespace

void addLinearAttentionRules(Rules &rules) {
  rules.add("LinearAttention", linearAttention);
  rules.add("CausalConvWithState", causalConvWithState);
}

} // namespace tenon::onnx
