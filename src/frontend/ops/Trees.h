/// Ensembles of decision trees.

#pragma once

#include "core/Tensor.h"

#include <vector>

namespace tenon {

struct TreeNode {
  /// How a branch compares its feature with its threshold.
  enum class Test : uint8_t { Leaf, LessEqual, Less, GreaterEqual, Greater, Equal, NotEqual };
  struct Weight {
    int64_t target;
    double value;
  };

  Test test = Test::Leaf;
  /// Whether a NaN passes the test. It always passes `NotEqual`.
  bool missingIsTrue = false;
  int64_t feature = 0;
  double threshold = 0;
  /// Positions in `Forest::nodes`. Branches may share a child.
  int64_t ifTrue = 0;
  int64_t ifFalse = 0;
  /// Of a leaf.
  SmallVector<Weight, 1> weights;
};

struct Forest {
  std::vector<TreeNode> nodes;
  Sizes roots;
  int64_t targets = 1;
};

/// For each row of `x`, which is `[rows, features]` of f32 or f64, and each target: the weights of
/// the leaves that the row reaches, combined by add, min or max. A target that gets none is 0.
Tensor evaluateForest(const Forest &forest, Function combine, Tensor x);

} // namespace tenon
