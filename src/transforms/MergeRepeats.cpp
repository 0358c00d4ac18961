/// Common subexpressions. MLIR's own pass leaves regions out of an op's hash, so it compares each
/// `generate` or `if` with all the earlier ones.

#include "transforms/MergeRepeats.h"

#include "mlir/IR/OperationSupport.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/ScopedHashTable.h"

namespace tenon {
namespace {

using Equivalence = mlir::OperationEquivalence;

struct Meaning : llvm::DenseMapInfo<mlir::Operation *> {
  static unsigned getHashValue(const mlir::Operation *key) {
    auto *op = const_cast<mlir::Operation *>(key);
    auto hashOuter = [&](mlir::Value value) {
      return op->isAncestor(value.getParentBlock()->getParentOp()) ? llvm::hash_code(0)
                                                                   : mlir::hash_value(value);
    };
    llvm::hash_code hash(0);
    op->walk([&](mlir::Operation *part) {
      hash = llvm::hash_combine(hash, Equivalence::computeHash(part, hashOuter,
                                                               Equivalence::ignoreHashValue,
                                                               Equivalence::IgnoreLocations));
    });
    return hash;
  }

  static bool isEqual(const mlir::Operation *a, const mlir::Operation *b) {
    auto isMarker = [](const mlir::Operation *op) {
      return op == getEmptyKey() || op == getTombstoneKey();
    };
    if (a == b || isMarker(a) || isMarker(b))
      return a == b;
    return Equivalence::isEquivalentTo(const_cast<mlir::Operation *>(a),
                                       const_cast<mlir::Operation *>(b),
                                       Equivalence::IgnoreLocations);
  }
};

using Table = llvm::ScopedHashTable<mlir::Operation *, mlir::Operation *, Meaning>;

void mergeIn(mlir::Block &block, Table &earlier) {
  Table::ScopeTy scope(earlier);
  for (mlir::Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    for (mlir::Region &region : op.getRegions()) {
      Table isolated;
      mergeIn(region.front(),
              op.hasTrait<mlir::OpTrait::IsIsolatedFromAbove>() ? isolated : earlier);
    }
    if (!mlir::isMemoryEffectFree(&op))
      continue;
    if (mlir::Operation *twin = earlier.lookup(&op)) {
      if (isa<mlir::UnknownLoc>(twin->getLoc()))
        twin->setLoc(op.getLoc());
      op.replaceAllUsesWith(twin);
      op.erase();
    } else {
      earlier.insert(&op, &op);
    }
  }
}

} // namespace

void mergeRepeats(mlir::func::FuncOp function) {
  Table earlier;
  mergeIn(function.front(), earlier);
}

} // namespace tenon
