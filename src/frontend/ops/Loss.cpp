#include "frontend/ops/Loss.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Shapes.h"

namespace tenon {

Losses negativeLogLikelihood(Tensor logProbabilities, Tensor labels, Tensor weights,
                             Tensor ignored) {
  checkLeastRank(logProbabilities, 2);
  Dim classes = logProbabilities.dim(1);
  labels = convert(withShape(labels, without(logProbabilities.shape(), 1)), DType::I64);
  Tensor isIgnored = ignored ? equal(labels, ignored) : full(labels.shape(), 0, DType::Bool);
  labels = where(isIgnored, 0, labels);
  weights = weights ? gather(widen(withShape(weights, classes)), labels, 0)
                    : scalar(1, logProbabilities.dtype());
  Tensor picked = squeeze(gatherElements(logProbabilities, unsqueeze(labels, 1), 1), 1);
  return {where(isIgnored, 0, -picked * weights), where(isIgnored, 0, weights)};
}

} // namespace tenon
