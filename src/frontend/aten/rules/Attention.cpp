#include "frontend/ops/Attention.h"

#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// Where an overload has the arguments that move. The first three are the query, key and value.
struct Positions {
  size_t mask;
  size_t dropout;
  size_t isCausal;
  size_t scale;
  size_t sharesHeads = SIZE_MAX;
};

/// Absent if there is no mask.
Tensor biasOf(const Call &call, const Positions &at, Tensor isSeen) {
  if (!call.has(at.mask))
    return {};
  DType dtype = accumulatorOf(call[0].dtype());
  Tensor bias = call[at.mask];
  bias = bias.dtype() == DType::Bool ? biasFrom(bias, -infinity, dtype) : convert(bias, dtype);
  return isSeen ? where(isSeen, bias, -infinity) : bias;
}

/// The result, and the logarithm of each softmax's divisor. All axes but the last two broadcast.
Values attention(const Call &call, const Positions &at) {
  check(call.real(at.dropout, 0) == 0,
        "attention with dropout is for training; call .eval() on the model before exporting it");
  Tensors operands{call[0], call[1], call[2]};
  int64_t rank = 0;
  for (Tensor operand : operands) {
    checkLeastRank(operand, 2, "each of the query, the key and the value");
    rank = std::max(rank, operand.rank());
  }
  int64_t heads = std::max<int64_t>(rank, 4) - 3;
  int64_t alike = call.flag(at.sharesHeads, at.sharesHeads == SIZE_MAX) ? heads : heads + 1;
  Dims batch;
  for (Tensor &operand : operands) {
    operand = alignAt(operand, heads + 3 - operand.rank(), heads + 3);
    batch = broadcastShapes(batch, ArrayRef<Dim>(operand.shape()).take_front(alike));
  }
  // Gives `x` the first `count` sizes of the batch, and then one axis in front of the heads.
  auto merged = [&](Tensor x, int64_t count) {
    Dims shape = x.shape();
    llvm::copy(ArrayRef(batch).take_front(count), shape.begin());
    return mergeAxes(broadcastTo(x, shape), 0, heads);
  };

  Tensor isSeen;
  if (call.flag(at.isCausal))
    isSeen = iota(call[1].dim(-2)) <= unsqueeze(iota(call[0].dim(-2)), 1);
  // A later key's score is replaced. Adding minus infinity to it would let a NaN through.
  auto hideLater = [=](Tensor scores) {
    return isSeen ? where(isSeen, scores, -infinity) : scores;
  };
  AttentionOptions options{.bias = biasOf(call, at, isSeen), .changeScores = hideLater};
  if (call.has(at.scale))
    options.scale = call.real(at.scale);
  if (options.bias && heads > 1)
    options.bias = merged(alignAt(options.bias, heads + 3 - options.bias.rank(), heads + 3), heads);
  Attended result = attend(merged(operands[0], alike), merged(operands[1], alike),
                           merged(operands[2], alike), options);
  auto restored = [&](Tensor x) {
    return squeeze(splitAxis(x, 0, ArrayRef(batch).take_front(heads)),
                   axisRange(0, heads + 3 - rank));
  };
  Tensor logarithms = squeeze(logSumExp(hideLater(result.biased), -1), -1);
  // A query that sees no key has 0.
  return {restored(result.output), restored(where(equal(logarithms, -infinity), 0, logarithms))};
}

} // namespace

void addAttentionRules(Rules &rules) {
  rules.add("scaled_dot_product_attention", Strides::Unknown,
            [](const Call &call) { return attention(call, {3, 4, 5, 6, 7}).front(); });
  rules.add("_scaled_dot_product_flash_attention_for_cpu", Strides::Unknown,
            [](const Call &call) { return attention(call, {5, 3, 4, 6}); });
}

} // namespace tenon::aten
