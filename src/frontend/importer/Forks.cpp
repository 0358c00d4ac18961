// Rank is static. So where a run decides one, the import forks: each of two paths gets a copy of
// the nodes that follow, until the ranks agree. PyTorch exports such an `If` for each `squeeze` of
// a dynamic dim.

#include "core/builder/Builder.h"
#include "frontend/importer/GraphImporter.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/ops/Control.h"
#include "frontend/ops/Shapes.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tenon {
namespace {

/// The end of a branch stands for its `If`.
mlir::Operation *ownerOf(mlir::Operation *op) { return isOnnxNode(op) ? op : op->getParentOp(); }

DenseSet<mlir::Value> valuesReadBy(ArrayRef<mlir::Operation *> nodes) {
  DenseSet<mlir::Value> read;
  for (mlir::Operation *node : nodes)
    node->walk([&](mlir::Operation *op) { read.insert_range(op->getOperands()); });
  return read;
}

/// Puts the nodes that depend on the first as early as they can be, each after what else it needs,
/// so that a path takes in no more than it must. Returns the position after the last of them.
size_t gatherDependents(llvm::MutableArrayRef<mlir::Operation *> nodes) {
  DenseMap<mlir::Value, size_t> producers;
  SmallVector<SmallVector<size_t, 2>> needs(nodes.size());
  // For each node, the position of the first dependent that it is or that needs it.
  SmallVector<size_t> turns(nodes.size(), nodes.size());
  for (auto [position, node] : llvm::enumerate(nodes)) {
    for (mlir::Value value : valuesReadBy(node))
      if (auto producer = producers.find(value); producer != producers.end())
        needs[position].push_back(producer->second);
    if (position == 0 || llvm::any_of(needs[position], [&](size_t at) { return turns[at] == at; }))
      turns[position] = position;
    for (mlir::Value result : ownerOf(node)->getResults())
      producers[result] = position;
  }
  DenseMap<mlir::Operation *, std::pair<size_t, size_t>> turnOf;
  for (size_t position : llvm::reverse(llvm::seq(nodes.size()))) {
    for (size_t needed : needs[position])
      turns[needed] = std::min(turns[needed], turns[position]);
    turnOf[nodes[position]] = {turns[position], position};
  }
  std::ranges::sort(nodes, {}, [&](mlir::Operation *op) { return turnOf.at(op); });
  return nodes.size() - llvm::count(turns, nodes.size());
}

/// Whether the node is of a kind that often forks.
bool mayFork(mlir::Operation *op) {
  return isOnnxNode(op) &&
         (kindOf(op) == "If" || (kindOf(op) == "Squeeze" && op->getNumOperands() == 1 &&
                                 !op->hasAttr((torch::onnxAttributePrefix + "axes").str())));
}

/// How many nodes to try after `count`: twice as many, but first all those before another fork,
/// whose cases would multiply this one's.
size_t nextCount(ArrayRef<mlir::Operation *> nodes, size_t count) {
  nodes = nodes.take_front(2 * count);
  return llvm::find_if(nodes.drop_front(count + 1), mayFork) - nodes.begin();
}

} // namespace

Condition GraphImporter::Fork::conditionOf(bool isThen) const {
  if (!question)
    return eq(bind(condition), isThen ? 1 : 0);
  return isThen ? eq(question->left, question->right) : ne(question->left, question->right);
}

Values GraphImporter::importPath(const Fork &fork, bool isThen, Nodes nodes,
                                 ArrayRef<mlir::Value> kept) {
  if (fork.question) {
    require(fork.conditionOf(isThen), "a size decides its rank");
    Condition asked = fork.conditionOf(true);
    check(prove(asked) != Proof::Unknown, "its rank depends on whether {0}", asked);
    return importNodes(nodes, kept);
  }
  mlir::Block &block = nodes.front()->getRegion(isThen ? 1 : 0).front();
  check(block.getNumArguments() == 0, "a branch cannot have inputs");
  SmallVector<mlir::Operation *> path;
  for (mlir::Operation &op : block)
    if (needs(&op) || &op == &block.back())
      path.push_back(&op);
  llvm::append_range(path, nodes.drop_front());
  return importNodes(path, kept);
}

void GraphImporter::hideVaryingRanks(ArrayRef<mlir::Value> names, Values &results,
                                     mlir::Operation *last) {
  size_t known = varyingOutputs.size();
  for (auto [name, result] : llvm::zip(names, results)) {
    if (!result.isPlainTensor() || last->getBlock() != &function.front() ||
        readAfterPaths.contains(name))
      continue;
    Tensor x = result.tensor;
    if (outputRanks.try_emplace(name, x.rank()).first->second != x.rank())
      varyingOutputs.insert(name);
    if (varyingOutputs.contains(name)) {
      result.tensor = flatten(x);
      result.shape = fromDims(x.shape());
    }
  }
  // The paths that are built already have to be built again.
  if (varyingOutputs.size() > known)
    throw RankMismatch("an output's rank varies");
}

size_t GraphImporter::joinPaths(const Fork &fork, Nodes nodes, size_t affected,
                                ArrayRef<mlir::Value> kept, bool &isThen) {
  bool isOutermost = !canRejoinLater;
  llvm::SaveAndRestore scope(canRejoinLater, true);
  for (size_t count = 1;;) {
    DenseSet<mlir::Value> read = valuesReadBy(nodes.drop_front(count));
    SmallVector<mlir::Value> names;
    for (mlir::Operation *op : nodes.take_front(count))
      for (mlir::Value result : ownerOf(op)->getResults())
        if (read.contains(result) || llvm::is_contained(kept, result))
          names.push_back(result);
    read.insert_range(readAfterPaths);
    llvm::SaveAndRestore later(readAfterPaths, std::move(read));
    auto path = [&](bool takesThen) {
      isThen = takesThen;
      Values results = importPath(fork, takesThen, nodes.take_front(count), names);
      hideVaryingRanks(names, results, ownerOf(nodes[count - 1]));
      return results;
    };
    size_t varying = varyingOutputs.size();
    try {
      Builder::current().setLocation(nodes.front()->getLoc());
      Values joined =
          branch(fork.condition, [&] { return path(true); }, [&] { return path(false); });
      for (auto [name, value] : llvm::zip(names, joined))
        values[name] = value;
      return count;
    } catch (const RankMismatch &) {
      bool startsAgain = varyingOutputs.size() > varying;
      if (startsAgain ? !isOutermost : count == affected)
        throw;
      if (!startsAgain)
        count = nextCount(nodes.take_front(affected), count);
    }
  }
}

size_t GraphImporter::importFork(llvm::MutableArrayRef<mlir::Operation *> nodes,
                                 ArrayRef<mlir::Value> kept,
                                 std::optional<onnx::Undecided> question) {
  mlir::Operation *op = nodes.front();
  openForks.push_back(op);
  llvm::scope_exit close([&] { openForks.pop_back(); });
  try {
    if (!question) {
      onnx::Node node{.opset = opsetOf(function, op),
                      .attributes = attributesOf(op, source.weights)};
      node.refuseUnreadAttributes();
    }
    Fork fork{question ? holds(eq(question->left, question->right))
                       : values.lookup(op->getOperand(0)).asTensor("its condition"),
              question};
    std::optional<bool> decided = decide(fork.condition);
    std::string fault;
    if (!decided) {
      // A path that cannot be built would fail in any engine, but only if it were taken.
      bool isThen = true;
      std::string cause;
      try {
        return joinPaths(fork, nodes, gatherDependents(nodes), kept, isThen);
      } catch (const NodeError &error) {
        cause = error.what();
      } catch (const RankMismatch &) {
        if (canRejoinLater || !question)
          throw;
        isThen = true;
        cause = "the results of a subgraph would change their rank";
      }
      std::string path = question ? tenon::format("{0}", fork.conditionOf(isThen))
                                  : tenon::format("its {0} branch", isThen ? "then" : "else");
      fault = tenon::format("{0} leads to an error: {1}", path, cause);
      Builder::current().setLocation(op->getLoc());
      require(fork.conditionOf(!isThen), "{}", StringRef(fault));
      decided = !isThen;
    }
    importPath(fork, *decided, nodes, kept);
    if (!fault.empty())
      warnOnce(tenon::format("{0} may fail when it runs: {1}", describe(op->getLoc()), fault));
    return nodes.size();
  } catch (const RankMismatch &error) {
    if (canRejoinLater)
      throw;
    fail<NodeError>("{0}: the rank of a subgraph's result depends on its branch, which is not "
                    "supported; decide the condition with --shape or --assume ({1})",
                    describe(op->getLoc()), error.what());
  } catch (const NodeError &) {
    throw;
  } catch (const Error &error) {
    fail<NodeError>("{0}: {1}", introduce(op), error.what());
  }
}

} // namespace tenon
