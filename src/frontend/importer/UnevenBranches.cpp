// Rank is static, so an `If` whose branches differ in rank takes the nodes after it into both
// branches, until the ranks agree. PyTorch exports such an `If` for each `squeeze` of a dynamic
// dim.

#include "core/builder/Builder.h"
#include "frontend/importer/GraphImporter.h"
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
    for (mlir::Value result : op->getResults())
      if (read.contains(result))
        found.push_back(result);
  return found;
}

} // namespace

void GraphImporter::importBranch(mlir::Operation *op, bool isThen) {
  define(op, importRegion(op->getRegion(isThen ? 1 : 0), {}));
}

size_t GraphImporter::importUnevenIf(Nodes nodes, ArrayRef<mlir::Value> kept) {
  mlir::Operation *op = nodes.front();
  Builder &builder = Builder::current();
  try {
    Tensor condition = values.lookup(op->getOperand(0)).asTensor("its condition");
    for (size_t count = 1;; count = std::min(2 * count, nodes.size())) {
      SmallVector<mlir::Value> results = valuesReadLater(nodes, count, kept);
      bool isThen = false;
      auto path = [&](bool takesThen) {
        isThen = takesThen;
        importBranch(op, takesThen);
        return importNodes(nodes.slice(1, count - 1), results);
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
        if (decide(condition))
          throw;
        // A path that cannot be built would fail in any engine, but only if it were taken.
        std::string fault = tenon::format("its {0} branch leads to an error: {1}",
                                          isThen ? "then" : "else", error.what());
        builder.setLocation(op->getLoc());
        require(eq(bind(condition), isThen ? 0 : 1), "{}", StringRef(fault));
        importBranch(op, !isThen);
        warnOnce(tenon::format("{0} fails when it runs if {1}", describe(op->getLoc()), fault));
        return 1;
      }
    }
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
