/// What the models of `ai.onnx.ml` share. Where the specification is silent, these follow ONNX
/// Runtime.

#pragma once

#include "frontend/onnx/Node.h"

namespace tenon::onnx {

/// In the order of `TreeEnsemble`'s numbers.
enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

PostTransform postTransformOf(const Node &node);

/// Transforms each row of `[rows, scores]`. A single score is changed only by `Probit`.
Tensor transformScores(Tensor scores, PostTransform transform);

/// The scores of two classes, from `[rows, 1]` for the second: a probability, or else a margin.
Tensor scoresOfBoth(Tensor second, bool isProbability, PostTransform transform);

/// A vector of `I64`, from the attribute `name`.
Tensor classLabels(const Node &node, StringRef name);

/// For each row, the label with the highest score. Of ties, the first.
Tensor bestLabels(Tensor labels, Tensor scores);
/// For each row of the booleans `[rows, 1]`, the first or the second of two labels.
Tensor binaryLabels(Tensor labels, Tensor isSecond);

/// The first input as `[rows, features]`. A vector is one row.
Tensor featureRows(const Node &node);

/// Throws if the node has one of `names`, which are attributes that hold strings.
void refuseStrings(const Node &node, ArrayRef<StringRef> names);

Tensor realVector(ArrayRef<double> values, DType dtype = DType::F32);

} // namespace tenon::onnx
