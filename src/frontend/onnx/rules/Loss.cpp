#include "frontend/ops/Loss.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Reductions.h"

namespace tenon::onnx {
namespace {

Tensor lossOf(const Node &node, Tensor logProbabilities) {
  Tensor ignored = node.has("ignore_index") ? exactInteger(node.integer("ignore_index")) : Tensor();
  auto [losses, weights] =
      negativeLogLikelihood(logProbabilities, node[1], node.optional(2), ignored);

  enum class Reduction : uint8_t { Mean, Sum, None };
  auto reduction = node.choice<Reduction>(
      "reduction", {{"mean", Reduction::Mean}, {"sum", Reduction::Sum}, {"none", Reduction::None}});
  if (reduction != Reduction::None)
    losses = sumAll(losses);
  if (reduction == Reduction::Mean)
    losses = losses / sumAll(weights);
  return convert(losses, node[0].dtype());
}

} // namespace

void addLossRules(Rules &rules) {
  rules.add("NegativeLogLikelihoodLoss",
            [](const Node &node) { return lossOf(node, widen(node[0])); });
  rules.add("SoftmaxCrossEntropyLoss", [](const Node &node) {
    Tensor logProbabilities = logSoftmax(widen(node[0]), 1);
    return Values{lossOf(node, logProbabilities), convert(logProbabilities, node[0].dtype())};
  });
}

} // namespace tenon::onnx
