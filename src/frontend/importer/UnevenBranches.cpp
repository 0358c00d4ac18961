// Rank is static, so an `If` whose branches differ in rank takes the nodes after it into both
// branches, until the ranks agree. PyTorch exports such an `If` for each `squeeze` of a dynamic
// dim.

#include "core/builder/Builder.h"
#include "frontend/importer/GraphImporter.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/ops/Control.h"

namespace tenon {
namespace {

/// The results of the first `count` nodes that the other nodes read, or that are `kept`.
SmallVector<mlir::Value> valuesReadLater(ArrayRef<mlir::Operation *> nodes, size_t count,
                                         ArrayRef<mlir::Value> kept) {
  DenseSet<mlir::Value> read(llvm::from_range, kept);
  for (mlir::Operation *later : nodes.drop_front(count))
    later->walk([&](mlir::Operation *op) { read.insert_range(op->getOperands()); });
  SmallVector<mlir::Value> found;
  for (mlir::Operation *op : nodes.take_front(count))
    // The end of a branch gives the results of its `If`.
    for (mlir::Value result : (isOnnxNode(op) ? op : op->getParentOp())->getResults())
      if (read.contains(result))
        found.push_back(result);
  return found;
}

} // namespace

Values GraphImporter::importPath(Nodes nodes, bool isThen, ArrayRef<mlir::Value> kept) {
  mlir::Block &block = nodes.front()->getRegion(isThen ? 1 : 0).front();
  check(block.getNumArguments() == 0, "a branch cannot have inputs");
  SmallVector<mlir::Operation *> path;
  for (mlir::Operation &op : block)
    if (needs(&op) || &op == &block.back())
      path.push_back(&op);
  llvm::append_range(path, nodes.drop_front());
  return importNodes(path, kept);
}

size_t GraphImporter::importUnevenIf(Nodes nodes, ArrayRef<mlir::Value> kept) {
  mlir::Operation *op = nodes.front();
  Builder &builder = Builder::current();
  try {
    Tensor condition = values.lookup(op->getOperand(0)).asTensor("its condition");
    std::optional<bool> decided = decide(condition);
    std::string fault;
    for (size_t count = 1; !decided; count = std::min(2 * count, nodes.size())) {
      SmallVector<mlir::Value> results = valuesReadLater(nodes, count, kept);
      bool isThen = false;
      auto path = [&](bool takesThen) {
        isThen = takesThen;
        return importPath(nodes.take_front(count), takesThen, results);
      };
      try {
        builder.setLocation(op->getLoc());
        Values joined = branch(condition, [&] { return path(true); }, [&] { return path(false); });
        for (auto [result, value] : llvm::zip(results, joined))
          values[result] = value;
        return count;
      } catch (const RankMismatch &) {
        if (count == nodes.size())
          throw;
      } catch (const NodeError &error) {
        // A path that cannot be built would fail in any engine, but only if it were taken.
        fault = tenon::format("its {0} branch leads to an error: {1}", isThen ? "then" : "else",
                              error.what());
        builder.setLocation(op->getLoc());
        require(eq(bind(condition), isThen ? 0 : 1), "{}", StringRef(fault));
        decided = !isThen;
      }
    }
    importPath(nodes, *decided, kept);
    if (!fault.empty())
      warnOnce(tenon::format("{0} may fail when it runs: {1}", describe(op->getLoc()), fault));
    return nodes.size();
  } catch (const RankMismatch &error) {
    // The `If` around this one can take in more nodes.
    if (builder.isNested())
      throw;
    fail<NodeError>("{0}: the rank of an output depends on its branch, which is not supported; "
                    "decide the condition with --shape or --assume ({1})",
                    describe(op->getLoc()), error.what());
  } catch (const NodeError &) {
    throw;
  } catch (const Error &error) {
    fail<NodeError>("{0}: {1}", introduce(op), error.what());
  }
}

} // namespace tenon
