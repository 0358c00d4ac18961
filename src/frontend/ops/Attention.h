/// Attention, over tensors of `[batch, heads, length, width]`.

#pragma once

#include "core/Tensor.h"

#include <functional>

namespace tenon {

/// From `[batch, length, heads * width]`.
Tensor splitHeads(Tensor x, Dim heads);
Tensor mergeHeads(Tensor x);
/// Repeats each head, until there are `heads`.
Tensor shareHeads(Tensor x, Dim heads);

/// 0 where the boolean `allowed` is true, and `penalty` elsewhere.
Tensor biasFrom(Tensor allowed, double penalty, DType dtype);

struct AttentionOptions {
  /// The default is one over the root of the width.
  std::optional<double> scale;
  /// If it is positive, scores become `softcap * tanh(scores / softcap)`.
  double softcap = 0;
  /// Is added to the scores. A query whose keys all get minus infinity gives zeros.
  Tensor bias;
  /// Whether that is known to happen to no query.
  bool leavesAKey = false;
  /// A further score, whose share of the attention goes nowhere.
  Tensor sink;
  /// Whether the softmax is computed in f64.
  bool inDouble = false;
  std::function<Tensor(Tensor)> changeScores;
  std::function<Tensor(Tensor)> changeWeights;
};

/// The result, in the query's dtype, and the stages on the way, in f32 or f64.
struct Attended {
  Tensor output;
  Tensor scores;
  Tensor capped;
  Tensor biased;
  Tensor weights;
};

/// Keys and values may have fewer heads than the query.
Attended attend(Tensor query, Tensor key, Tensor value, const AttentionOptions &options);

/// Turns pairs among the first features of `x` by the angles of `cosines` and `sines`, which are
/// `[batch, length, pairs]`. A pair is adjacent if `interleaved`, and else half of them apart.
Tensor rotate(Tensor x, Tensor cosines, Tensor sines, bool interleaved);

} // namespace tenon
