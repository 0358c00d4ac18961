/// Lays trees out as a table that can be walked without a branch.

#pragma once

#include "frontend/ops/Trees.h"

#include <cmath>

namespace tenon {

struct TreeTable {
  /// A walk goes on to the slot `next + 1` of its tree if the test passes, and else to `next`. A
  /// leaf is its own `next`, and its test never passes.
  struct Slot {
    /// The test is `feature <= threshold`, or else `==`. The features' dtype holds it exactly.
    double threshold = NAN;
    bool isEquality = false;
    bool nanPasses = false;
    int64_t feature = 0;
    int64_t next = 0;
    /// Null for a branch.
    const TreeNode *leaf = nullptr;
  };

  /// For features of `dtype`, f32 or f64. Throws an `Error` if the nodes form no trees.
  TreeTable(const Forest &forest, DType dtype);

  /// Each tree is a run of slots that starts with its root, in breadth-first order.
  std::vector<Slot> slots;
  /// Where each tree starts, and then where the last ends.
  Sizes starts;
  /// The most tests on a way from a root to a leaf.
  int64_t depth = 0;
};

} // namespace tenon
