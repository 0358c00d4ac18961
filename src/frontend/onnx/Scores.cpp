#include "frontend/onnx/Scores.h"

#include "frontend/ops/Activations.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Special.h"

namespace tenon::onnx {
namespace {

/// Winitzki's approximation, which both ONNX's reference and ONNX Runtime use.
Tensor probit(Tensor p) {
  Tensor x = 2 * p - 1;
  Tensor size = sqrt(roughSquareOfInverseErf(log((1 - x) * (1 + x)))) * std::numbers::sqrt2;
  return where(x < 0, -size, size);
}

Tensor softmaxOfNonZero(Tensor scores) {
  constexpr double largestZero = 1e-7;
  return softmax(where(abs(scores) <= largestZero, -infinity, scores), 1);
}

} // namespace

PostTransform postTransformOf(const Node &node) {
  using enum PostTransform;
  return node.choice<PostTransform>("post_transform", {{"NONE", None},
                                                       {"SOFTMAX", Softmax},
                                                       {"LOGISTIC", Logistic},
                                                       {"SOFTMAX_ZERO", SoftmaxZero},
                                                       {"PROBIT", Probit}});
}

Tensor transformScores(Tensor scores, PostTransform transform) {
  if (transform == PostTransform::Probit)
    return probit(scores);
  if (transform == PostTransform::None || scores.dim(1) == 1)
    return scores;
  if (transform == PostTransform::Logistic)
    return sigmoid(scores);
  return transform == PostTransform::Softmax ? softmax(scores, 1) : softmaxOfNonZero(scores);
}

Tensor scoresOfBoth(Tensor second, bool isProbability, PostTransform transform) {
  if (transform == PostTransform::Logistic)
    return sigmoid(concat({-second, second}, 1));
  Tensor both = concat({isProbability ? 1 - second : -second, second}, 1);
  return transform == PostTransform::Probit ? probit(both) : both;
}

Tensor classLabels(const Node &node, StringRef name) {
  check(node.texts("classlabels_strings").empty(),
        "its class labels are strings, which are not supported; train on integer labels, as from "
        "scikit-learn's LabelEncoder, and export again");
  Sizes labels = node.integers(name);
  check(!labels.empty(), "the attribute '{0}' is missing", name);
  return integerVector(labels);
}

Tensor bestLabels(Tensor labels, Tensor scores) {
  return gather(labels, squeeze(argExtreme(Function::Max, scores, 1, /*takeLast=*/false), 1), 0);
}

Tensor binaryLabels(Tensor labels, Tensor isSecond) {
  return gather(labels, convert(squeeze(isSecond, 1), DType::I64), 0);
}

Tensor featureRows(const Node &node) {
  Tensor x = node[0];
  check(x.rank() == 1 || x.rank() == 2, "its input must have rank 1 or 2");
  return x.rank() == 1 ? unsqueeze(x, 0) : x;
}

void refuseStrings(const Node &node, ArrayRef<StringRef> names) {
  for (StringRef name : names)
    check(node.texts(name).empty(),
          "the attribute '{0}' holds strings, which are not supported; encode them as integers "
          "outside the model, and export it again",
          name);
}

Tensor realVector(ArrayRef<double> values, DType dtype) {
  return constant(Array::ofReals(dtype, std::ssize(values), values));
}

} // namespace tenon::onnx
