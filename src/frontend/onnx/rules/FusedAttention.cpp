// The attention ops that ONNX Runtime's optimiser writes.

#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Attention.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

AttentionOptions optionsOf(const Node &node) {
  AttentionOptions options;
  if (double scale = node.real("scale", 0); scale != 0)
    options.scale = scale;
  return options;
}

/// Which keys count, from a mask of flags, of lengths, or of ends and then starts.
Tensor unpadded(Tensor mask, Dim batch, Dim keys) {
  check(mask.rank() >= 1 && mask.rank() <= 3, "a mask of rank {0} is not supported", mask.rank());
  mask = convert(mask, DType::I64);
  if (mask.rank() > 1)
    return (mask.rank() == 2 ? unsqueeze(mask, {1, 2}) : unsqueeze(mask, 1)) > 0;
  Tensor both = concat({mask, full({batch}, 0, DType::I64)}, 0);
  require(eq((mask.dim(0) - batch) * (mask.dim(0) - 2 * batch), 0),
          "a mask of {} lengths does not fit a batch of {}", mask.dim(0), batch);
  auto bound = [&](Dim first) { return alignAt(slice(both, 0, first, batch), 0, 4); };
  return (iota(keys) < bound(0)) & (iota(keys) >= bound(batch));
}

/// What Attention and MultiHeadAttention share. `key` and `value` include the past.
Attended attendMasked(const Node &node, Tensor query, Tensor key, Tensor value, Tensor mask,
                      Tensor bias, Dim past) {
  AttentionOptions options = optionsOf(node);
  DType dtype = accumulatorOf(query.dtype());
  options.bias = widen(bias);
  auto penalize = [&](Tensor allowed, double penalty) {
    Tensor term = biasFrom(allowed, penalty, dtype);
    options.bias = options.bias ? options.bias + term : term;
  };
  double maskValue = node.real("mask_filter_value", -10000);
  if (mask)
    penalize(unpadded(mask, query.dim(0), key.dim(2)), maskValue);
  if (node.flag("unidirectional")) {
    Tensor rows = unsqueeze(iota(query.dim(2)), 1);
    Tensor allowed = iota(key.dim(2)) <= rows + fromDim(past);
    // Where there are further keys, ONNX Runtime lets the last query see them.
    if (!proves(eq(key.dim(2), query.dim(2) + past)))
      allowed = allowed | equal(rows, fromDim(query.dim(2) - 1));
    penalize(allowed, -infinity);
  }
  return attend(query, key, value, options);
}

/// Attention on the queries, keys and values that lie side by side in `projected`.
Values attendProjected(const Node &node, Tensor projected, Tensor mask, Tensor cache,
                       Tensor scoreBias) {
  check(!node.flag("do_rotary") && !node.flag("past_present_share_buffer"),
        "'do_rotary' and 'past_present_share_buffer' are not supported");
  if (Tensor bias = node.optional(2))
    projected = projected + bias;
  Tensors parts = node.integers("qkv_hidden_sizes").empty()
                      ? splitEvenly(projected, 2, 3)
                      : split(projected, 2, dimsOf(node.integers("qkv_hidden_sizes", 3, 0)));
  for (Tensor &part : parts)
    part = splitHeads(part, node.positive("num_heads"));
  Dim past = 0;
  if (cache) {
    check(cache.rank() == 5, "its past must be [2, batch, heads, length, width]");
    past = cache.dim(3);
    for (auto [part, earlier] : llvm::zip(llvm::drop_begin(parts), splitEvenly(cache, 0, 2)))
      part = concat({squeeze(earlier, 0), part}, 2);
  }
  Attended result = attendMasked(node, parts[0], parts[1], parts[2], mask, scoreBias, past);
  return {mergeHeads(result.output), node.wants(1) ? stack({parts[1], parts[2]}, 0) : Tensor()};
}

Values attention(const Node &node) {
  // These go with the two flags that are refused.
  node.ignore({"rotary_embedding_dim"});
  node.ignoreInputs({6});
  return attendProjected(node, matrixProduct(node.ranked(0, 3), node.ranked(1, 2)),
                         node.optional(3), node.optional(4), node.optional(5));
}

Values quantizedAttention(const Node &node) {
  Tensor projected = node.applyAs(
      "com.microsoft.MatMulIntegerToFloat",
      {node.ranked(0, 3), node.ranked(1, 2), node[3], node[4], node.optional(6), node.optional(7)});
  return attendProjected(node, projected, node.optional(5), node.optional(8), {});
}

/// The `count` tensors that are packed as `[batch, length, heads, count, width]`.
Tensors unpackHeads(Tensor packed, int64_t count) {
  check(packed.rank() == 5, "{0} must be [batch, length, heads, {1}, width]", packed, count);
  Tensors parts = splitEvenly(packed, 3, count);
  for (Tensor &part : parts)
    part = mergeAxes(part, 2, 5);
  return parts;
}

Values multiHeadAttention(const Node &node) {
  check(!node.optional(8) && !node.optional(9), "a cache that is shared in place is not supported");
  Tensors parts = node.optional(1) ? Tensors{node.ranked(0, 3)} : unpackHeads(node[0], 3);
  if (node.optional(1))
    parts.append(node.optional(2) ? Tensors{node[1], node[2]} : unpackHeads(node[1], 2));
  Dim width = parts[0].dim(2);
  for (auto [position, part] : llvm::enumerate(parts)) {
    // Keys and values that come with their heads apart have their bias already.
    if (part.rank() == 4)
      continue;
    if (Tensor bias = node.optional(3))
      part = part + sliceClamped(bias, 0, width * position, width * position + part.dim(-1), 1);
    part = splitHeads(part, node.positive("num_heads"));
  }
  Dim past = 0;
  if (node.optional(6)) {
    past = node.ranked(6, 4).dim(2);
    parts[1] = concat({node[6], parts[1]}, 2);
    parts[2] = concat({node[7], parts[2]}, 2);
  }
  Attended result =
      attendMasked(node, parts[0], parts[1], parts[2], node.optional(4), node.optional(5), past);
  return {mergeHeads(result.output), parts[1], parts[2], convert(result.biased, node[0].dtype())};
}

/// A cache of `capacity`, in which each row has `recent` after the first `starts` of `past`, and
/// then zeros. No row changes in more than its last `changed` positions. It is an update of a
/// longer `past`, so that a carried cache can stay where it is.
Tensor appendToCache(Tensor past, Tensor recent, Tensor starts, Dim capacity, Dim changed) {
  auto shapeAt = [&](Dim length) { return replaced(recent.shape(), 2, length); };
  Tensor cache = full(shapeAt(past ? capacity - past.dim(2) : capacity), 0, recent.dtype());
  if (past) {
    check(past.dtype() == recent.dtype(), "a quantised cache is not supported");
    cache = concat({withShape(past, shapeAt(past.dim(2))), cache}, 2);
  }
  Tensor zero = scalar(0, recent.dtype());
  return update(cache, shapeAt(changed), {0, 1, 3}, [&](Tensor, Index index) -> Write {
    // A row that starts later than others writes its last position several times.
    Dim start = bind(starts.at(index[0]));
    Dim position = min(start + index[2], capacity - 1);
    return {replaced(index, 2, position),
            loadOr(recent, replaced(index, 2, position - start), zero)};
  });
}

Values groupQueryAttention(const Node &node) {
  for (size_t position = 12; position < node.inputs.size(); ++position)
    check(!node.inputs[position], "its input {0} is not supported", position);
  check(!node.flag("sliding_window_cache"), "'sliding_window_cache' is not supported");
  for (StringRef name : {"k_quant_type", "v_quant_type"})
    check(node.text(name, "NONE").equals_insensitive("NONE"),
          "the attribute '{0}' asks for a quantised cache, which is not supported", name);
  // These go with inputs and an output that are refused.
  node.ignore(
      {"kv_cache_bit_width", "q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon", "qk_output"});
  // These count only with `do_rotary`, and the last only without a sink for each head.
  node.ignoreInputs({7, 8, 9});
  node.ignore({"rotary_interleaved", "smooth_softmax"});
  int64_t heads = node.positive("num_heads");
  int64_t keyHeads = node.positive("kv_num_heads");
  Tensors parts =
      node.optional(1)
          ? Tensors{splitHeads(node[0], heads), splitHeads(node[1], keyHeads),
                    splitHeads(node[2], keyHeads)}
          : split(splitHeads(node[0], heads + 2 * keyHeads), 1, {heads, keyHeads, keyHeads});
  Dim length = parts[0].dim(2);
  Dim total = bindSize(node.scalar(6));
  Dim capacity = simplify(node.optional(3) ? max(total, node.ranked(3, 4).dim(2)) : total);

  // A first prompt starts at 0 in every row, and may be padded. Later tokens end each row.
  Tensor ends = withShape(flatten(convert(node[5], DType::I64)), parts[0].dim(0)) + 1;
  Tensor starts = where(holds(eq(length, total)), 0, ends - fromDim(length));
  require(eq(bind(reduce(Function::Max, (starts < 0) | (ends > fromDim(capacity)), 0)), 0),
          "a row's length does not fit {} new tokens in a cache of {}", length, capacity);
  Tensor positions = unsqueeze(starts, 1) + iota(length);
  if (node.flag("do_rotary")) {
    Tensor angles = positions;
    // Of the positions given for a first prompt, only the first counts.
    if (node.optional(9)) {
      Tensor fromFirst = gather(flatten(node[9]), fromDim(0), 0) + positions;
      angles =
          notNegative(where(holds(eq(length, total)), fromFirst, node.ranked(9, 2)), "position");
    }
    for (Tensor &part : llvm::drop_end(parts))
      part = rotate(part, gather(node[7], angles, 0), gather(node[8], angles, 0),
                    node.flag("rotary_interleaved"));
  }
  Dim firstStart = clamp(bind(reduce(Function::Min, starts, 0)), 0, capacity);
  Dim changed = min(length, 1) * (capacity - firstStart);
  Tensor key = appendToCache(node.optional(3), parts[1], starts, capacity, changed);
  Tensor value = appendToCache(node.optional(4), parts[2], starts, capacity, changed);

  Tensor behind = unsqueeze(positions, {1, 3}) - iota(capacity);
  Tensor allowed = iota(capacity) < alignAt(ends, 0, 4);
  if (node.flag("causal", true))
    allowed = allowed & (behind >= 0);
  if (int64_t window = node.integer("local_window_size", -1); window >= 0)
    allowed = allowed & (behind < window);
  AttentionOptions options = optionsOf(node);
  options.softcap = node.real("softcap", 0);
  options.bias = biasFrom(allowed, -infinity, accumulatorOf(key.dtype()));
  if (Tensor bias = node.optional(10))
    options.bias = options.bias + padAxis(widen(bias), -1, 0, capacity - bias.dim(-1));
  if (node.optional(11))
    options.sink = alignAt(withShape(node[11], Dim(heads)), 1, 4);
  else if (node.integer("smooth_softmax", 0) == 1)
    options.sink = scalar(0, DType::F32);
  return {mergeHeads(attend(parts[0], key, value, options).output), key, value};
}

Tensor rotaryEmbedding(const Node &node) {
  check(node.real("scale", 1) == 1 && !node.flag("is_packed_batching"),
        "'scale' and 'is_packed_batching' are not supported");
  Tensor x = node[0];
  node.ignore({"num_heads"});
  if (x.rank() == 3)
    x = splitHeads(x, node.flag("num_heads") ? node.positive("num_heads")
                                             : divideEvenly(x.dim(2), 2 * node.ranked(2, 2).dim(1),
                                                            "the number of features"));
  // One position is that of the first token.
  Tensor positions = node[1].rank() < 2 ? unsqueeze(iota(x.dim(2)) + node.scalar(1), 0) : node[1];
  positions = notNegative(positions, "position");
  int64_t turned = node.integer("rotary_embedding_dim", 0);
  auto angles = [&](Tensor table) {
    return gather(turned > 0 ? sliceClamped(table, 1, 0, turned / 2, 1) : table, positions, 0);
  };
  Tensor result = rotate(x, angles(node[2]), angles(node[3]), node.flag("interleaved"));
  return node[0].rank() == 3 ? mergeHeads(result) : result;
}

} // namespace

void addFusedAttentionRules(Rules &rules) {
  rules.add("com.microsoft.Attention", attention);
  rules.add("com.microsoft.QAttention", quantizedAttention);
  rules.add("com.microsoft.MultiHeadAttention", multiHeadAttention);
  rules.add("com.microsoft.GroupQueryAttention", groupQueryAttention);
  rules.add("com.microsoft.RotaryEmbedding", rotaryEmbedding);
}

} // namespace tenon::onnx
