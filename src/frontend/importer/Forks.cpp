// Rank is static. So where a run decides one, the import forks: each of two paths gets a copy of
// the nodes that follow, until the ranks agree. PyTorch exports such an `If` for each `squeeze` of
// a dynamic dim.

#include "core/builder/Builder.h"
#include "frontend/importer/GraphImporter.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/ops/Control.h"
#include "frontend/ops/Shapes.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon {
namespace {

/// The end of a branch stands for its `If`.
mlir::Operation *ownerOf(mlir::Operation *op) { return isOnnxNode(op) ? op : op->getParentOp(); }

/// The results of the first `count` nodes that the other nodes read, or that are `kept`.
SmallVector<mlir::Value> valuesReadLater(ArrayRef<mlir::Operation *> nodes, size_t count,
                                         ArrayRef<mlir::Value> kept) {
  DenseSet<mlir::Value> read(llvm::from_range, kept);
  for (mlir::Operation *later : nodes.drop_front(count))
    later->walk([&](mlir::Operation *op) { read.insert_range(op->getOperands()); });
  SmallVector<mlir::Value> found;
  for (mlir::Operation *op : nodes.take_front(count))
    for (mlir::Value result : ownerOf(op)->getResults())
      if (read.contains(result))
        found.push_back(result);
  return found;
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

bool GraphImporter::isOnlyReturnedAfter(mlir::Value value, mlir::Operation *node) {
  mlir::Block &body = function.front();
  return node->getBlock() == &body && llvm::all_of(value.getUsers(), [&](mlir::Operation *user) {
           user = body.findAncestorOpInBlock(*user);
           return !needs(user) || !node->isBeforeInBlock(user);
         });
}

void GraphImporter::hideVaryingRanks(ArrayRef<mlir::Value> names, Values &results,
                                     mlir::Operation *last) {
  size_t known = varyingOutputs.size();
  for (auto [name, result] : llvm::zip(names, results)) {
    if (!result.isPlainTensor() || !isOnlyReturnedAfter(name, last))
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

size_t GraphImporter::joinPaths(const Fork &fork, Nodes nodes, ArrayRef<mlir::Value> kept,
                                bool &isThen) {
  bool isOutermost = !canRejoinLater;
  llvm::SaveAndRestore scope(canRejoinLater, true);
  for (size_t count = 1;;) {
    SmallVector<mlir::Value> names = valuesReadLater(nodes, count, kept);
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
      if (startsAgain ? !isOutermost : count == nodes.size())
        throw;
      if (!startsAgain)
        count = std::min(2 * count, nodes.size());
    }
  }
}

size_t GraphImporter::importFork(Nodes nodes, ArrayRef<mlir::Value> kept,
                                 std::optional<onnx::Undecided> question) {
  mlir::Operation *op = nodes.front();
  try {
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
        return joinPaths(fork, nodes, kept, isThen);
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
