/// The tree ensembles of `ai.onnx.ml`.

#include "frontend/onnx/Rules.h"
#include "frontend/onnx/Scores.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Trees.h"

#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

namespace tenon::onnx {
namespace {

using Test = TreeNode::Test;

/// In the order of `TreeEnsemble`'s numbers.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

/// In the order of `TreeEnsemble`'s numbers, where the last stands for membership of a set.
constexpr std::pair<StringRef, Test> modes[] = {{"BRANCH_LEQ", Test::LessEqual},
                                                {"BRANCH_LT", Test::Less},
                                                {"BRANCH_GTE", Test::GreaterEqual},
                                                {"BRANCH_GT", Test::Greater},
                                                {"BRANCH_EQ", Test::Equal},
                                                {"BRANCH_NEQ", Test::NotEqual},
                                                {"LEAF", Test::Leaf}};
constexpr int64_t memberMode = 6;

/// From a list or a tensor, under `name` or `name_as_tensor`.
Reals realsOf(const Node &node, const std::string &name) {
  std::string given = node.has(name + "_as_tensor") ? name + "_as_tensor" : name;
  if (!node.has(given) || !std::holds_alternative<Array>(node.attributes.at(given)))
    return node.reals(given);
  node.ignore({name});
  Array array = node.array(given);
  return llvm::map_to_vector<4>(llvm::seq(array.count()),
                                [&](int64_t position) { return array.real(position); });
}

Reals realsOf(const Node &node, const std::string &name, size_t count) {
  Reals values = realsOf(node, name);
  check(values.size() == count, "the attribute '{0}' has {1} entries, and needs {2}", name,
        values.size(), count);
  return values;
}

Sizes integersOf(const Node &node, const std::string &name, size_t count) {
  Sizes values = node.integers(name);
  check(values.size() == count, "the attribute '{0}' has {1} entries, and needs {2}", name,
        values.size(), count);
  return values;
}

/// The nodes with what all versions of the op say in the same way.
std::vector<TreeNode> startNodes(const Node &node, const std::string &thresholdsName) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  Sizes features = node.integers("nodes_featureids");
  Reals thresholds = realsOf(node, thresholdsName, features.size());
  Sizes missing = node.integers("nodes_missing_value_tracks_true", std::ssize(features), 0);
  std::vector<TreeNode> nodes;
  for (auto [feature, threshold, isTrue] : llvm::zip_equal(features, thresholds, missing))
    nodes.push_back({.missingIsTrue = isTrue != 0, .feature = feature, .threshold = threshold});
  return nodes;
}

Test testNamed(StringRef name) {
  for (auto [spelling, test] : modes)
    if (name == spelling)
      return test;
  fail("the attribute 'nodes_modes' holds '{0}', which is none of {1}", name,
       bracketed(llvm::make_first_range(modes)));
}

/// Reads the older ops, which know a node by its tree and its id. The attributes of their leaves
/// start with `prefix`.
Forest forestByIds(const Node &node, const std::string &prefix, int64_t targets) {
  Forest forest{startNodes(node, "nodes_values"), {}, targets};
  size_t count = forest.nodes.size();
  Sizes trees = integersOf(node, "nodes_treeids", count);
  Sizes ids = integersOf(node, "nodes_nodeids", count);
  std::map<int64_t, std::unordered_map<int64_t, int64_t>> positions;
  for (auto [position, tree, id] : llvm::enumerate(trees, ids)) {
    if (!positions.contains(tree))
      forest.roots.push_back(static_cast<int64_t>(position));
    check(positions[tree].emplace(id, position).second, "tree {0} has two nodes {1}", tree, id);
  }
  auto find = [&](int64_t tree, int64_t id) {
    check(positions[tree].contains(id), "tree {0} has no node {1}", tree, id);
    return positions[tree][id];
  };

  Texts names = node.texts("nodes_modes");
  check(names.size() == count, "it has {0} nodes, and {1} 'nodes_modes'", count, names.size());
  for (auto [each, name, tree, ifTrue, ifFalse] :
       llvm::zip_equal(forest.nodes, names, trees, integersOf(node, "nodes_truenodeids", count),
                       integersOf(node, "nodes_falsenodeids", count))) {
    each.test = testNamed(name);
    if (each.test != Test::Leaf) {
      each.ifTrue = find(tree, ifTrue);
      each.ifFalse = find(tree, ifFalse);
    }
  }
  Sizes served = node.integers(prefix + "_ids");
  for (auto [target, tree, id, weight] :
       llvm::zip_equal(served, integersOf(node, prefix + "_treeids", served.size()),
                       integersOf(node, prefix + "_nodeids", served.size()),
                       realsOf(node, prefix + "_weights", served.size())))
    forest.nodes[find(tree, id)].weights.push_back({target, weight});
  return forest;
}

/// A binary search that does what `branch` does if its test is to be among the sorted `members`.
TreeNode searchOf(TreeNode branch, ArrayRef<double> members, Forest &forest) {
  if (members.size() <= 1) {
    branch.test = Test::Equal;
    branch.threshold = members.empty() ? NAN : members.front();
    return branch;
  }
  auto add = [&](ArrayRef<double> part) {
    TreeNode child = searchOf(branch, part, forest);
    forest.nodes.push_back(child);
    return std::ssize(forest.nodes) - 1;
  };
  size_t half = members.size() / 2;
  return {.test = Test::Less,
          .feature = branch.feature,
          .threshold = members[half],
          .ifTrue = add(members.take_front(half)),
          .ifFalse = add(members.drop_front(half))};
}

/// Takes the first set from `rest`, in which a NaN ends each.
Reals takeSet(ArrayRef<double> &rest) {
  Reals members(rest.take_until([](double member) { return std::isnan(member); }));
  check(members.size() < rest.size(),
        "the attribute 'membership_values' needs a set that ends in NaN for each BRANCH_MEMBER");
  rest = rest.drop_front(members.size() + 1);
  llvm::sort(members);
  return members;
}

/// Reads `TreeEnsemble`, which lists its branches and its leaves apart.
Forest forestByPositions(const Node &node) {
  Forest forest{startNodes(node, "nodes_splits"), node.integers("tree_roots"),
                node.positive("n_targets")};
  size_t branches = forest.nodes.size();
  Sizes served = node.integers("leaf_targetids");
  for (auto [target, weight] :
       llvm::zip_equal(served, realsOf(node, "leaf_weights", served.size())))
    forest.nodes.emplace_back().weights.push_back({target, weight});
  auto find = [&](int64_t position, bool isLeaf) {
    check(position >= 0 && std::cmp_less(position, isLeaf ? served.size() : branches),
          "it has no {0} {1}", isLeaf ? "leaf" : "node", position);
    return position + (isLeaf ? static_cast<int64_t>(branches) : 0);
  };
  for (int64_t root : forest.roots)
    find(root, /*isLeaf=*/false);

  Reals sets = realsOf(node, "membership_values");
  ArrayRef<double> rest = sets;
  for (auto [position, mode, ifTrue, trueIsLeaf, ifFalse, falseIsLeaf] : llvm::enumerate(
           realsOf(node, "nodes_modes", branches), integersOf(node, "nodes_truenodeids", branches),
           integersOf(node, "nodes_trueleafs", branches),
           integersOf(node, "nodes_falsenodeids", branches),
           integersOf(node, "nodes_falseleafs", branches))) {
    check(mode >= 0 && mode <= memberMode, "the attribute 'nodes_modes' holds {0}", mode);
    TreeNode branch = forest.nodes[position];
    branch.test = modes[static_cast<size_t>(mode)].second;
    branch.ifTrue = find(ifTrue, trueIsLeaf != 0);
    branch.ifFalse = find(ifFalse, falseIsLeaf != 0);
    if (mode == memberMode)
      branch = searchOf(branch, takeSet(rest), forest);
    forest.nodes[position] = branch;
  }
  return forest;
}

Tensor aggregateTrees(const Node &node, const Forest &forest, Aggregate aggregate) {
  Tensor x = featureRows(node);
  x = convert(x, x.dtype() == DType::F64 ? DType::F64 : DType::F32);
  if (aggregate == Aggregate::Min || aggregate == Aggregate::Max)
    return evaluateForest(forest, aggregate == Aggregate::Min ? Function::Min : Function::Max, x);
  Tensor sums = evaluateForest(forest, Function::Add, x);
  return aggregate == Aggregate::Sum ? sums : sums / forest.roots.size();
}

Tensor addBase(Tensor scores, ArrayRef<double> base) {
  check(base.empty() || scores.dim(1) == std::ssize(base),
        "the attribute 'base_values' has {0} entries, and needs {1}", base.size(), scores.dim(1));
  return base.empty() ? scores : scores + realVector(base, scores.dtype());
}

Tensor treeEnsembleRegressor(const Node &node) {
  using enum Aggregate;
  auto aggregate = node.choice<Aggregate>(
      "aggregate_function", {{"SUM", Sum}, {"AVERAGE", Average}, {"MIN", Min}, {"MAX", Max}});
  Forest forest = forestByIds(node, "target", node.positive("n_targets"));
  Tensor scores = addBase(aggregateTrees(node, forest, aggregate), realsOf(node, "base_values"));
  return convert(transformScores(scores, postTransformOf(node)), DType::F32);
}

/// Exporters give a classifier of two classes the weights of only one. They are those of the
/// second class, whichever they name: probabilities if none is negative, and otherwise margins.
Values classifyByOneScore(const Node &node, Tensor labels, Forest forest, int64_t named) {
  bool isProbability = true;
  forest.targets = 1;
  for (TreeNode &each : forest.nodes)
    for (TreeNode::Weight &weight : each.weights) {
      weight.target = 0;
      isProbability &= weight.value >= 0;
    }
  Reals base = realsOf(node, "base_values");
  check(base.size() <= 2, "it has two classes, and {0} 'base_values'", base.size());
  bool fillsBoth = named == 0 && base.size() < 2;
  // ONNX Runtime gives 0 to a class without weights. With two base values and weights for the
  // second class it ignores the trees, which is no guide.
  double other = named == 1 && base.size() == 2 ? base[0] : 0;
  base.resize(2);
  Tensor score = aggregateTrees(node, forest, Aggregate::Sum) + base[named];
  Tensors columns(2, full(score.shape(), other, score.dtype()));
  columns[named] = score;
  PostTransform transform = postTransformOf(node);
  return {binaryLabels(labels, score > (isProbability ? 0.5 : 0)),
          convert(fillsBoth ? scoresOfBoth(score, isProbability, transform)
                            : transformScores(concat(columns, 1), transform),
                  DType::F32)};
}

/// Whether each class has a weight in all the leaves of some tree. `trees` gives each node's tree.
bool scoresEveryClass(const Forest &forest, ArrayRef<int64_t> trees) {
  std::map<int64_t, std::set<int64_t>> common;
  for (auto [each, tree] : llvm::zip_equal(forest.nodes, trees)) {
    if (each.test != Test::Leaf)
      continue;
    bool isFirst = !common.contains(tree);
    std::set<int64_t> kept;
    for (const TreeNode::Weight &weight : each.weights)
      if (isFirst || common[tree].contains(weight.target))
        kept.insert(weight.target);
    common[tree] = std::move(kept);
  }
  std::set<int64_t> scored;
  for (auto &[tree, classes] : common)
    scored.merge(classes);
  return std::ssize(scored) == forest.targets;
}

/// A class cannot win if no leaf that the row reaches has a weight for it. That takes a second
/// walk, which the usual forests do without: their weights are positive, or reach every class.
Tensor withoutUnscored(const Node &node, Forest forest, Tensor scores) {
  bool arePositive = true;
  for (TreeNode &each : forest.nodes)
    for (TreeNode::Weight &weight : each.weights)
      arePositive &= std::exchange(weight.value, 1) > 0;
  if (arePositive || scoresEveryClass(forest, node.integers("nodes_treeids")))
    return scores;
  return where(aggregateTrees(node, forest, Aggregate::Sum) > 0, scores, -infinity);
}

Values treeEnsembleClassifier(const Node &node) {
  Tensor labels = classLabels(node, "classlabels_int64s");
  Forest forest = forestByIds(node, "class", labels.dim(0).offset());
  Sizes named = node.integers("class_ids");
  if (forest.targets == 2 && !named.empty() && llvm::all_equal(named) &&
      (named.front() == 0 || named.front() == 1))
    return classifyByOneScore(node, labels, std::move(forest), named.front());
  Reals base = realsOf(node, "base_values");
  if (forest.targets == 2 && base.size() == 1)
    base.push_back(0);
  Tensor scores = addBase(aggregateTrees(node, forest, Aggregate::Sum), base);
  bool skipsUnscored = forest.targets > 2 && base.empty();
  return {
      bestLabels(labels, skipsUnscored ? withoutUnscored(node, std::move(forest), scores) : scores),
      convert(transformScores(scores, postTransformOf(node)), DType::F32)};
}

template <typename Enum> Enum numbered(const Node &node, StringRef name, Enum usual, Enum last) {
  int64_t number = node.integer(name, static_cast<int64_t>(usual));
  check(number >= 0 && number <= static_cast<int64_t>(last), "the attribute '{0}' cannot be {1}",
        name, number);
  return static_cast<Enum>(number);
}

Tensor treeEnsemble(const Node &node) {
  check(isFloat(node[0].dtype()), "its input must hold floats");
  auto aggregate = numbered(node, "aggregate_function", Aggregate::Sum, Aggregate::Max);
  auto transform = numbered(node, "post_transform", PostTransform::None, PostTransform::Probit);
  Tensor scores = aggregateTrees(node, forestByPositions(node), aggregate);
  return convert(transformScores(scores, transform), node[0].dtype());
}

} // namespace

void addMlTreesRules(Rules &rules) {
  rules.add("ai.onnx.ml.TreeEnsemble", treeEnsemble);
  rules.add("ai.onnx.ml.TreeEnsembleClassifier", treeEnsembleClassifier);
  rules.add("ai.onnx.ml.TreeEnsembleRegressor", treeEnsembleRegressor);
}

} // namespace tenon::onnx
