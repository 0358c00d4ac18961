/// The trees become constant tables and one loop, whatever their number. Each lane of a vector
/// walks one row through one tree, with two gathers for each level.

#include "frontend/ops/Trees.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/TreeTable.h"
#include "support/Limits.h"

#include <bit>

namespace tenon {
namespace {

/// With fewer rows than a vector has lanes, the lanes take trees instead.
constexpr int64_t fewestRowsInLanes = 16;
/// Deeper trees are seldom full, so their walk ends when all its lanes are at leaves.
constexpr int64_t deepestFullWalk = 8;
/// Rows go in blocks of about this many walks, whose results stay in the L2 or L3 cache.
constexpr int64_t walksInBlock = 1 << 19;
/// Each tree is read from memory once for each block.
constexpr int64_t fewestRowsInBlock = 256;

using Slot = TreeTable::Slot;

/// Where the parts of a slot lie in a word of 64 bits. From the lowest: `next`, `feature`, the
/// flags that any slot uses, and in the upper half an f32 threshold if there is room.
struct Encoding {
  Encoding(const TreeTable &table, DType dtype) {
    uint64_t largestNext = 0;
    for (const Slot &slot : table.slots) {
      largestNext = std::max<uint64_t>(largestNext, slot.next);
      features = std::max(features, slot.feature + 1);
      hasNanFlag |= slot.nanPasses;
      hasEqualityFlag |= slot.isEquality;
    }
    nextBits = static_cast<int>(std::bit_width(largestNext));
    featureBits = static_cast<int>(std::bit_width<uint64_t>(features - 1));
    nanBit = nextBits + featureBits;
    equalityBit = nanBit + int{hasNanFlag};
    holdsThreshold = dtype == DType::F32 && equalityBit + int{hasEqualityFlag} <= 32;
  }

  int64_t encode(const Slot &slot) const {
    uint64_t word = slot.next | slot.feature << nextBits | uint64_t{slot.nanPasses} << nanBit |
                    uint64_t{slot.isEquality} << equalityBit;
    if (holdsThreshold)
      word |= uint64_t{std::bit_cast<uint32_t>(static_cast<float>(slot.threshold))} << 32;
    return static_cast<int64_t>(word);
  }

  int64_t features = 1;
  int nextBits, featureBits, nanBit, equalityBit;
  bool hasNanFlag = false, hasEqualityFlag = false, holdsThreshold;
};

class Walker {
public:
  Walker(const TreeTable &table, Tensor x) : x(x), encoding(table, x.dtype()), depth(table.depth) {
    require(ge(x.dim(1), encoding.features), "its trees read {} features, and its input has {}",
            Dim(encoding.features), x.dim(1));
    words = integerVector(
        llvm::map_to_vector(table.slots, [&](const Slot &slot) { return encoding.encode(slot); }));
    if (!encoding.holdsThreshold)
      thresholds = constant(Array::ofReals(
          x.dtype(), std::ssize(table.slots),
          llvm::map_to_vector(table.slots, [](const Slot &slot) { return slot.threshold; })));
  }

  /// In a scalar body: the slot of the leaf that `row` reaches in the tree that starts at `root`.
  Dim walk(Dim row, Tensor root) const {
    if (depth <= deepestFullWalk)
      return bind(fold(depth, root, [&](Dim, ArrayRef<Tensor> at) -> Tensors {
        return {step(row, root, at[0])};
      })[0]);
    return bind(fold(depth, {root, exactInteger(-1)}, [&](Dim, ArrayRef<Tensor> at) -> Tensors {
      Tensors next = ifElse(
          equal(at[0], at[1]), [&] { return Tensors{at[0]}; },
          [&] { return Tensors{step(row, root, at[0])}; });
      return {next[0], at[0]};
    })[0]);
  }

private:
  Tensor step(Dim row, Tensor root, Tensor position) const {
    Dim slot = bind(position);
    Tensor word = words.at(slot);
    auto field = [&](int first, int bits) {
      return shiftRight(word, first) & exactInteger((int64_t{1} << bits) - 1);
    };
    Tensor value = x.at({row, bind(field(encoding.nextBits, encoding.featureBits))});
    Tensor threshold = encoding.holdsThreshold
                           ? bitcast(convert(shiftRight(word, 32), DType::I32), DType::F32)
                           : thresholds.at(slot);
    Tensor passes = value <= threshold;
    if (encoding.hasEqualityFlag)
      passes = passes & (equal(field(encoding.equalityBit, 1), 0) | (value >= threshold));
    if (encoding.hasNanFlag)
      passes = passes | (isNaN(value) & equal(field(encoding.nanBit, 1), 1));
    Tensor next = root + field(0, encoding.nextBits);
    return where(passes, next + 1, next);
  }

  Tensor x, words, thresholds;
  Encoding encoding;
  int64_t depth;
};

/// What a leaf gives to a target for which it has no weight.
double neutralOf(Function combine) {
  return combine == Function::Add ? 0 : combine == Function::Min ? infinity : -infinity;
}

double combined(Function combine, double a, double b) {
  if (combine == Function::Add)
    return a + b;
  return combine == Function::Min ? std::min(a, b) : std::max(a, b);
}

/// For each target, the starts of its trees. It is empty if a tree serves several targets.
std::vector<Sizes> treesByTarget(const TreeTable &table, int64_t targets) {
  std::vector<Sizes> groups(targets);
  for (auto [start, end] : llvm::zip(table.starts, llvm::drop_begin(table.starts))) {
    std::optional<int64_t> own;
    for (const Slot &slot : ArrayRef(table.slots).slice(start, end - start))
      if (slot.leaf)
        for (const TreeNode::Weight &weight : slot.leaf->weights)
          if (std::exchange(own, weight.target).value_or(weight.target) != weight.target)
            return {};
    groups[own.value_or(0)].push_back(start);
  }
  return groups;
}

class Ensemble {
public:
  Ensemble(const TreeTable &table, int64_t targets, Function combine, Tensor x)
      : walker(table, x), targets(targets), combine(combine) {
    std::vector<Sizes> groups = treesByTarget(table, targets);
    bool isEven =
        !groups.empty() && llvm::all_equal(llvm::map_range(groups, std::mem_fn(&Sizes::size)));
    Sizes order;
    for (const Sizes &group : groups)
      llvm::append_range(order, group);
    roots = integerVector(isEven ? order : ArrayRef(table.starts).drop_back());
    isEven ? storeScalars(table, x.dtype()) : storeVectors(table, x.dtype());
  }

  /// The scores of `count` rows from `first` on.
  Tensor scores(Dim first, Dim count, bool hasRowsInLanes) const {
    Dim trees = roots.dim(0);
    Dims steps = hasRowsInLanes ? Dims{trees, count} : Dims{count, trees};
    // A `generate` would be fused into the sum, and take on its order of loops.
    Tensor reached =
        update(full(steps, 0, leaves.dtype()), steps, {0, 1}, [&](Tensor, Index index) -> Write {
          Dim row = index[hasRowsInLanes ? 1 : 0], tree = index[hasRowsInLanes ? 0 : 1];
          return {Dims(index), leaves.at(walker.walk(first + row, roots.at(tree)))};
        });
    return combineTrees(hasRowsInLanes ? transpose(reached, {1, 0}) : reached);
  }

  /// The scores of all rows, a block at a time.
  Tensor scoresInBlocks(Dim rows, DType dtype) const {
    int64_t blockRows =
        fewestRowsInBlock * (1 + walksInBlock / fewestRowsInBlock / roots.dim(0).offset());
    auto turn = [&](ArrayRef<Tensor> state) -> Tensors {
      Dim first = bind(state[1]), count = bindSize(minimum(fromDim(rows) - state[1], blockRows));
      Tensor part = scores(first, count, /*hasRowsInLanes=*/true), next = state[1] + blockRows;
      // The lanes of the sum take what lies side by side: a leaf's targets, or else the rows.
      Dims steps = vectors ? Dims{count, targets} : Dims{targets, count};
      return {next < fromDim(rows), next,
              update(
                  state[2], steps, {0, 1},
                  [&](Tensor, Index index) -> Write {
                    Dim row = index[vectors ? 0 : 1], target = index[vectors ? 1 : 0];
                    return {{first + row, target}, part.at({row, target})};
                  })};
    };
    return whileLoop({holds(gt(rows, 0)), exactInteger(0), full({rows, targets}, 0, dtype)},
                     turn)[2];
  }

private:
  /// As in boosting: each tree has one target, and each target equally many trees.
  void storeScalars(const TreeTable &table, DType dtype) {
    std::vector<double> values(table.slots.size(), neutralOf(combine));
    for (auto [value, slot] : llvm::zip_equal(values, table.slots))
      if (slot.leaf)
        for (const TreeNode::Weight &weight : slot.leaf->weights)
          value = combined(combine, value, weight.value);
    leaves = constant(Array::ofReals(dtype, std::ssize(values), values));
  }

  /// As in a random forest: each leaf has a weight for each target.
  void storeVectors(const TreeTable &table, DType dtype) {
    int64_t count = llvm::count_if(table.slots, [](const Slot &slot) { return slot.leaf; });
    check(count * targets <= mostImpliedElements, "its {0} leaves and {1} targets are too many",
          count, targets);
    Array matrix = Array::zeros(dtype, {count, targets});
    for (int64_t element : llvm::seq(matrix.count()))
      matrix.setReal(element, neutralOf(combine));
    Sizes numbers;
    for (int64_t number = 0; const Slot &slot : table.slots) {
      numbers.push_back(number);
      if (!slot.leaf)
        continue;
      for (const TreeNode::Weight &weight : slot.leaf->weights) {
        int64_t element = number * targets + weight.target;
        matrix.setReal(element, combined(combine, matrix.real(element), weight.value));
      }
      ++number;
    }
    leaves = constant(Array::ofIntegers(DType::I32, std::ssize(numbers), numbers));
    vectors = constant(matrix);
  }

  /// `reached` is `[rows, trees]`, and holds elements of `leaves`.
  Tensor combineTrees(Tensor reached) const {
    Dim trees = vectors ? reached.dim(1) : floorDiv(reached.dim(1), targets);
    return generate({reached.dim(0), targets}, [&](Index index) {
      Dim row = index[0], target = index[1];
      Tensor neutral = scalar(neutralOf(combine), (vectors ? vectors : leaves).dtype());
      return foldOver(combine, trees, neutral, [&](Index tree) {
        return vectors ? vectors.at({bind(reached.at({row, tree[0]})), target})
                       : reached.at({row, target * trees + tree[0]});
      });
    });
  }

  Walker walker;
  int64_t targets;
  Function combine;
  Tensor roots;
  /// For each slot: its leaf's weight, or its row of `vectors` if there are those.
  Tensor leaves;
  Tensor vectors;
};

} // namespace

Tensor evaluateForest(const Forest &forest, Function combine, Tensor x) {
  check(!forest.roots.empty(), "it has no trees");
  for (const TreeNode &node : forest.nodes)
    for (const TreeNode::Weight &weight : node.weights)
      check(weight.target >= 0 && weight.target < forest.targets,
            "a leaf has a weight for the target {0}, and there are {1}", weight.target,
            forest.targets);
  Ensemble ensemble(TreeTable(forest, x.dtype()), forest.targets, combine, x);
  Dim rows = x.dim(0);
  Tensor scores = ifElse(
      holds(lt(rows, fewestRowsInLanes)),
      [&] { return Tensors{ensemble.scores(0, rows, /*hasRowsInLanes=*/false)}; },
      [&] { return Tensors{ensemble.scoresInBlocks(rows, x.dtype())}; })[0];
  scores = withShape(scores, {rows, forest.targets});
  return combine == Function::Add ? scores : where(equal(scores, neutralOf(combine)), 0, scores);
}

} // namespace tenon
