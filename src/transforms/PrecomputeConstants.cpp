#include "core/builder/Builder.h"
#include "transforms/Constants.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace tenon {
namespace {

/// A repeated or counted tensor may take this much room on the way to a constant, and no more.
constexpr int64_t largestExpansion = int64_t{1} << 26;

/// Each stored value is computed from the start, so a long chain of them would take quadratic time.
constexpr int mostSteps = 32;
/// Some tenths of a second.
constexpr double mostProducts = 1 << 30;

struct Known {
  int64_t count;
  /// About how many elements it takes to make it.
  int64_t sources;
  /// Its place in the program.
  size_t order;
  /// The ops on the longest way to it.
  int steps = 0;

  bool isWorthStoring() const { return count <= 2 * sources; }
};

/// Whether the interpreter can do `op`, whose dims are constants, in a moment.
bool isQuick(mlir::Operation *op) {
  if (auto product = dyn_cast<MatmulOp>(op)) {
    std::optional<Sizes> left = typeOf(product.getLeft()).getSizes();
    return left && static_cast<double>(countOf(*left)) *
                           static_cast<double>(shapeOf(product).back().offset()) <=
                       mostProducts;
  }
  return isa<IotaOp, MapOp, GatherOp, ReduceOp, DequantizeOp>(op) ||
         has<traits::StoredConstant>(op) || has<traits::MovesData>(op);
}

DenseSet<mlir::Operation *> unreachableOpsOf(mlir::func::FuncOp function) {
  DenseSet<mlir::Operation *> found;
  function.walk([&](RequireOp op) {
    if (alwaysFails(op))
      for (mlir::Operation *next = op; next && !found.contains(next); next = next->getNextNode())
        next->walk([&](mlir::Operation *inner) { found.insert(inner); });
  });
  return found;
}

class Precomputer {
public:
  void analyse(mlir::Operation *op) {
    if (op->getNumResults() != 1 || !hasConstantDims(op) || !isQuick(op) ||
        (canFail(op) && !isa<mlir::func::FuncOp>(op->getParentOp())))
      return;
    double count = 1;
    for (Dim dim : shapeOf(op->getResult(0)))
      count *= static_cast<double>(dim.offset());
    if (count < 0 || count > static_cast<double>(largestSize))
      return;

    Known result{static_cast<int64_t>(count), 0, known.size()};
    for (mlir::Value operand : op->getOperands()) {
      if (!known.contains(operand))
        return;
      result.sources += known[operand].sources;
      result.steps = std::max(result.steps, known[operand].steps + 1);
    }
    if (has<traits::StoredConstant>(op))
      allSources += result.count;
    // A value that is joined to itself again and again has no more sources for that.
    result.sources = std::min(result.sources, allSources);
    if (has<traits::StoredConstant>(op) ||
        (isa<PadOp, GatherOp>(op) && known[op->getOperand(0)].isWorthStoring() &&
         count <= largestExpansion))
      result.sources = result.count;
    result.sources = std::min(result.sources, result.count);
    if (result.steps <= mostSteps && (result.isWorthStoring() || result.count <= largestExpansion))
      known[op->getResult(0)] = result;
  }

  /// Takes the ops from last to first, so that only values that the rest needs are stored.
  void wrap(mlir::Operation *op) {
    if (mlir::isOpTriviallyDead(op))
      return op->erase();
    // A reshape reads the same bytes.
    if (op->getNumResults() != 1 || has<traits::StoredConstant>(op) || has<traits::Aliases>(op))
      return;
    mlir::Value result = op->getResult(0);
    if (!known.contains(result) || !known[result].isWorthStoring())
      return;

    mlir::OpBuilder builder(op);
    auto wrapper = PrecomputeOp::create(builder, op->getLoc(), result.getType());
    builder.createBlock(&wrapper.getBody());
    mlir::IRMapping copies;
    for (mlir::Value value : ancestryOf(result))
      builder.clone(*value.getDefiningOp(), copies);
    YieldOp::create(builder, op->getLoc(), copies.lookup(result));
    result.replaceAllUsesWith(wrapper);
    op->erase();
  }

private:
  /// `value` and all that it is made of, in program order.
  SmallVector<mlir::Value> ancestryOf(mlir::Value value) {
    llvm::SetVector<mlir::Value> found;
    found.insert(value);
    for (size_t next = 0; next < found.size(); ++next)
      found.insert_range(found[next].getDefiningOp()->getOperands());
    SmallVector<mlir::Value> values(found.getArrayRef());
    llvm::sort(values,
               [&](mlir::Value a, mlir::Value b) { return known[a].order < known[b].order; });
    return values;
  }

  DenseMap<mlir::Value, Known> known;
  int64_t allSources = 0;
};

} // namespace

void precomputeConstants(mlir::func::FuncOp function) {
  SmallVector<mlir::Operation *> ops = tensorOpsOf(function);
  DenseSet<mlir::Operation *> unreachable = unreachableOpsOf(function);
  Precomputer precomputer;
  for (mlir::Operation *op : ops)
    if (!unreachable.contains(op))
      precomputer.analyse(op);
  for (mlir::Operation *op : llvm::reverse(ops))
    precomputer.wrap(op);
}

} // namespace tenon
