#include "frontend/ops/TreeTable.h"

#include "frontend/ops/Arithmetic.h"
#include "support/Limits.h"

namespace tenon {
namespace {

using Test = TreeNode::Test;

/// The largest `Real` that is at most `bound`, or below it. NaN if there is none.
template <typename Real> double largestUpTo(double bound, bool isStrict) {
  constexpr Real lowest = -std::numeric_limits<Real>::infinity();
  auto nearest = static_cast<Real>(bound);
  if (isStrict ? nearest < bound : nearest <= bound)
    return nearest;
  return nearest == lowest ? notANumber : std::nextafter(nearest, lowest);
}

/// Whether a slot has the opposite of the node's test, and so its children swapped.
bool isNegated(const TreeNode &node) {
  // No ordering holds for a NaN threshold, so these stay a test that never passes.
  if (node.test == Test::Greater || node.test == Test::GreaterEqual)
    return !std::isnan(node.threshold);
  return node.test == Test::NotEqual;
}

TreeTable::Slot slotOfBranch(const TreeNode &node, DType dtype) {
  check(node.feature >= 0 && node.feature <= INT32_MAX, "a tree tests the feature {0}",
        node.feature);
  bool isEquality = node.test == Test::Equal || node.test == Test::NotEqual;
  bool isStrict = node.test == Test::Less || node.test == Test::GreaterEqual;
  double threshold = dtype == DType::F64 ? largestUpTo<double>(node.threshold, isStrict)
                                         : largestUpTo<float>(node.threshold, isStrict);
  return {.threshold = isEquality && threshold != node.threshold ? notANumber : threshold,
          .isEquality = isEquality,
          .nanPasses = (node.missingIsTrue || node.test == Test::NotEqual) != isNegated(node),
          .feature = node.feature};
}

/// The longest way from any root to a leaf. It checks every link on the way.
int64_t depthOf(const Forest &forest) {
  constexpr int64_t unseen = -1, open = -2;
  std::vector<int64_t> heights(forest.nodes.size(), unseen);
  auto heightOf = [&](int64_t node) {
    check(node >= 0 && node < std::ssize(heights), "a tree refers to a node that it does not have");
    check(heights[node] != open, "a tree has a cycle");
    return heights[node];
  };
  int64_t depth = 0;
  for (int64_t root : forest.roots) {
    for (Sizes path(heightOf(root) == unseen ? 1 : 0, root); !path.empty();) {
      const TreeNode &node = forest.nodes[path.back()];
      heights[path.back()] = open;
      if (node.test == Test::Leaf)
        heights[path.pop_back_val()] = 0;
      else if (heightOf(node.ifTrue) == unseen)
        path.push_back(node.ifTrue);
      else if (heightOf(node.ifFalse) == unseen)
        path.push_back(node.ifFalse);
      else
        heights[path.pop_back_val()] = 1 + std::max(heights[node.ifTrue], heights[node.ifFalse]);
    }
    depth = std::max(depth, heights[root]);
  }
  return depth;
}

} // namespace

TreeTable::TreeTable(const Forest &forest, DType dtype) : starts{0}, depth(depthOf(forest)) {
  for (int64_t root : forest.roots) {
    // A node that several branches share has a slot under each, but its children are placed once.
    Sizes order = {root};
    DenseMap<int64_t, int64_t> childrenOf;
    for (int64_t position = 0; position < std::ssize(order); ++position) {
      const TreeNode &node = forest.nodes[order[position]];
      if (node.test == Test::Leaf) {
        slots.push_back({.next = position, .leaf = &node});
        continue;
      }
      auto [children, isNew] = childrenOf.try_emplace(order[position], order.size());
      if (isNew && isNegated(node))
        order.append({node.ifTrue, node.ifFalse});
      else if (isNew)
        order.append({node.ifFalse, node.ifTrue});
      slots.emplace_back(slotOfBranch(node, dtype)).next = children->second;
    }
    check(std::ssize(slots) < mostImpliedElements / 2, "its trees have too many nodes");
    starts.push_back(std::ssize(slots));
  }
}

} // namespace tenon
