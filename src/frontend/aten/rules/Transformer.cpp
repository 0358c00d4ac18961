/// The whole layers that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call for
/// inference.

#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Attention.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// The `mask_type` of a `[batch, keys]` mask. The others broadcast to the scores as they are.
constexpr int64_t keyPaddingMask = 1;

Tensor linear(Tensor x, Tensor weights, Tensor bias) {
  return apply("aten.linear", {x, weights, bias}).tensor();
}

/// The number of heads is the argument at `headsAt`, and the weights and biases follow it. The mask
/// is at `maskAt`, and its type follows it.
Attended multiHead(ArrayRef<Tensor> inputs, const Call &call, size_t headsAt, size_t maskAt) {
  Tensors weights = splitEvenly(call.ranked(headsAt + 1, 2), 0, 3);
  Tensors biases = splitEvenly(call.ranked(headsAt + 2, 1), 0, 3);
  Tensors heads;
  for (auto [input, weight, bias] : llvm::zip_equal(inputs, weights, biases))
    heads.push_back(splitHeads(linear(input, weight, bias), call.dim(headsAt)));

  AttentionOptions options;
  if (call.has(maskAt)) {
    // Even a mask of floats is not added: all but 0 hides a key.
    Tensor isHidden = convert(call[maskAt], DType::Bool);
    if (isHidden.rank() == 2 && call.integer(maskAt + 1, 0) == keyPaddingMask)
      isHidden = unsqueeze(isHidden, {1, 2});
    options.changeScores = [=](Tensor scores) {
      return where(broadcastTo(isHidden, scores.shape()), -infinity, scores);
    };
  }
  Attended result = attend(heads[0], heads[1], heads[2], options);
  result.output = linear(mergeHeads(result.output), call[headsAt + 3], call[headsAt + 4]);
  return result;
}

Values multiHeadAttention(const Call &call) {
  Attended result = multiHead({call[0], call[1], call[2]}, call, /*headsAt=*/4, /*maskAt=*/9);
  bool needsWeights = call.flag(10, true), averages = call.flag(11, true);
  DType dtype = result.output.dtype();
  if (!needsWeights)
    return {result.output, full({Dim(0)}, 0, dtype)};
  return {result.output,
          convert(averages ? squeeze(mean(result.weights, 1), 1) : result.weights, dtype)};
}

Tensor encoderLayer(const Call &call) {
  bool usesGelu = call.flag(7), normalizesFirst = call.flag(8);
  auto residual = [&](Tensor x, size_t normAt, function_ref<Tensor(Tensor)> block) {
    auto norm = [&](Tensor y) {
      return apply("aten.layer_norm",
                   {y, Value::ofDims(y.dim(-1)), call[normAt], call[normAt + 1], call.value(9)})
          .tensor();
    };
    return normalizesFirst ? x + block(norm(x)) : norm(x + block(x));
  };
  Tensor attended = residual(call[0], 10, [&](Tensor x) {
    return multiHead({x, x, x}, call, /*headsAt=*/2, /*maskAt=*/18).output;
  });
  return residual(attended, 12, [&](Tensor x) {
    Value hidden = apply(usesGelu ? "aten.gelu" : "aten.relu", linear(x, call[14], call[15]));
    return linear(hidden.tensor(), call[16], call[17]);
  });
}

} // namespace

void addTransformerRules(Rules &rules) {
  rules.add("_native_multi_head_attention", Strides::Contiguous, multiHeadAttention);
  rules.add("_transformer_encoder_layer_fwd", Strides::Contiguous, encoderLayer);
}

} // namespace tenon::aten
