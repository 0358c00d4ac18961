#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor negativeLogLikelihood(const Node &node, Tensor logProbabilities) {
  checkLeastRank(logProbabilities, 2);
  Dim classes = logProbabilities.dim(1);
  Tensor labels = convert(withShape(node[1], without(logProbabilities.shape(), 1)), DType::I64);
  Tensor isIgnored = node.has("ignore_index")
                         ? equal(labels, exactInteger(node.integer("ignore_index")))
                         : full(labels.shape(), 0, DType::Bool);
  labels = where(isIgnored, 0, labels);
  Tensor weights = node.optional(2) ? gather(widen(withShape(node[2], classes)), labels, 0)
                                    : scalar(1, logProbabilities.dtype());
  Tensor picked = squeeze(gatherElements(logProbabilities, unsqueeze(labels, 1), 1), 1);
  Tensor losses = where(isIgnored, 0, -picked * weights);

  enum class Reduction : uint8_t { Mean, Sum, None };
  auto reduction = node.choice<Reduction>(
      "reduction", {{"mean", Reduction::Mean}, {"sum", Reduction::Sum}, {"none", Reduction::None}});
  if (reduction != Reduction::None)
    losses = sumAll(losses);
  if (reduction == Reduction::Mean)
    losses = losses / sumAll(where(isIgnored, 0, weights));
  return convert(losses, node[0].dtype());
}

} // namespace

void addLossRules(Rules &rules) {
  rules.add("NegativeLogLikelihoodLoss",
            [](const Node &node) { return negativeLogLikelihood(node, widen(node[0])); });
  rules.add("SoftmaxCrossEntropyLoss", [](const Node &node) {
    Tensor logProbabilities = logSoftmax(widen(node[0]), 1);
    return Values{negativeLogLikelihood(node, logProbabilities),
                  convert(logProbabilities, node[0].dtype())};
  });
}

} // namespace tenon::onnx
