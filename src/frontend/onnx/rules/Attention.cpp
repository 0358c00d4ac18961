#include "frontend/ops/Attention.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

Tensor headsOf(const Node &node, size_t position, StringRef countName) {
  node.ignore({countName});
  return node[position].rank() == 3 ? splitHeads(node[position], node.positive(countName))
                                    : node.ranked(position, 4);
}

AttentionOptions commonOptions(const Node &node) {
  AttentionOptions options;
  if (node.has("scale"))
    options.scale = node.real("scale");
  options.inDouble = node.dtype("softmax_precision", DType::F32) == DType::F64;
  return options;
}

/// Which keys each query may see by its position. Absent if that is all of them.
Tensor visibleKeys(const Node &node, Dim queries, Dim keys) {
  Tensor allowed;
  auto restrict = [&](Tensor test) { allowed = allowed ? allowed & test : test; };
  Tensor offset = fromDim(node.optional(4) ? node[4].dim(2) : 0);
  if (node.optional(6)) {
    check(!node.optional(4), "it cannot have both a past and the lengths of a padded cache");
    Tensor lengths = alignAt(node.ranked(6, 1), 0, 4);
    offset = lengths - fromDim(queries);
    restrict(iota(keys) < lengths);
  }
  Tensor ahead = iota(keys) - (unsqueeze(iota(queries), 1) + offset);
  if (node.flag("is_causal"))
    restrict(ahead <= 0);
  if (int64_t reach = node.integer("left_window_size", -1); reach >= 0)
    restrict(ahead >= -reach);
  if (int64_t reach = node.integer("right_window_size", -1); reach >= 0)
    restrict(ahead <= reach);
  return allowed;
}

Values attention(const Node &node) {
  Tensor query = headsOf(node, 0, "q_num_heads");
  Tensor key = headsOf(node, 1, "kv_num_heads");
  Tensor value = headsOf(node, 2, "kv_num_heads");
  if (node.optional(4) || node.optional(5)) {
    key = concat({node[4], key}, 2);
    value = concat({node[5], value}, 2);
  }

  AttentionOptions options = commonOptions(node);
  options.softcap = node.real("softcap", 0);
  DType dtype = accumulatorOf(query.dtype());
  if (Tensor mask = node.optional(3)) {
    mask = mask.dtype() == DType::Bool ? biasFrom(mask, -infinity, dtype) : convert(mask, dtype);
    if (node.opset >= 24 && mask.rank() > 0) {
      require(le(mask.dim(-1), key.dim(2)), "a mask of {} is too long for {} keys", mask.shape(),
              key.dim(2));
      mask = padAxis(mask, -1, 0, key.dim(2) - mask.dim(-1), -infinity);
    }
    options.bias = mask;
  }
  if (Tensor allowed = visibleKeys(node, query.dim(2), key.dim(2)))
    options.bias = where(allowed, options.bias ? options.bias : scalar(0, dtype), -infinity);

  options.leavesAKey =
      !node.optional(3) && !node.optional(6) && node.integer("left_window_size", -1) < 0;

  Attended result = attend(query, key, value, options);
  Tensors stages{result.scores, result.capped, result.biased, result.weights};
  int64_t stage = node.integer("qk_matmul_output_mode", 0);
  check(stage >= 0 && stage < std::ssize(stages), "'qk_matmul_output_mode' cannot be {0}", stage);
  return {node[0].rank() == 3 ? mergeHeads(result.output) : result.output, key, value,
          convert(stages[stage], query.dtype())};
}

Tensor flexAttention(const Node &node) {
  auto changeBy = [&](StringRef name) -> std::function<Tensor(Tensor)> {
    if (!node.has(name))
      return {};
    return [&node, name](Tensor x) {
      Value argument = convert(x, node.dtype("softmax_precision", x.dtype()));
      Values results = node.subgraph(node.integer(name))(argument);
      check(results.size() == 1, "'{0}' must have one output", name);
      return convert(withShape(results[0].asTensor(name), x.shape()), x.dtype());
    };
  };
  AttentionOptions options = commonOptions(node);
  options.changeScores = changeBy("score_mod");
  options.changeWeights = changeBy("prob_mod");
  return attend(node[0], node[1], node[2], options).output;
}

Tensor rotaryEmbedding(const Node &node) {
  Tensor x = headsOf(node, 0, "num_heads");
  int64_t turned = node.integer("rotary_embedding_dim", 0);
  Dim pairs = floorDiv(turned > 0 ? turned : x.dim(3), 2);
  auto angles = [&](size_t position) {
    Tensor table = node.optional(3) ? gather(node[position], notNegative(node[3], "position"), 0)
                                    : node[position];
    require(eq(table.dim(-1), pairs), "it has angles for {} pairs of features, and turns {}",
            table.dim(-1), pairs);
    return table;
  };
  Tensor result = rotate(x, angles(1), angles(2), node.flag("interleaved"));
  return node[0].rank() == 3 ? mergeHeads(result) : result;
}

} // namespace

void addAttentionRules(Rules &rules) {
  rules.add("Attention", attention);
  rules.add("ai.onnx.preview.FlexAttention", flexAttention);
  rules.add("RotaryEmbedding", rotaryEmbedding);
}

} // namespace tenon::onnx
