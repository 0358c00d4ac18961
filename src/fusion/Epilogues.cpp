#include "fusion/Epilogues.h"

#include "fusion/Body.h"

namespace tenon {

DenseMap<mlir::Operation *, int> findEpilogues(ArrayRef<mlir::Operation *> ops) {
  DenseMap<mlir::Operation *, int> epilogues;
  // The last contraction that each op waits for.
  DenseMap<mlir::Operation *, int> latest;
  int contractions = 0;
  for (mlir::Operation *op : ops) {
    if (dotOf(op)) {
      epilogues[op] = latest[op] = ++contractions;
      continue;
    }
    auto producers =
        llvm::map_to_vector(inputsOf(op), [](mlir::Value x) { return x.getDefiningOp(); });
    int last = 0;
    for (mlir::Operation *producer : producers)
      last = std::max(last, latest.lookup(producer));
    latest[op] = last;

    // An operand that needs all of the contraction first, such as its mean, ends the epilogue.
    // So does one that has to be stored anyway.
    auto isReady = [&](mlir::Operation *producer) {
      return latest.lookup(producer) < last ||
             (epilogues.lookup(producer) == last && producer->getBlock() == op->getBlock() &&
              llvm::all_of(producer->getUsers(), llvm::IsaPred<MapOp>));
    };
    if (isa<MapOp>(op) && last > 0 && llvm::all_of(producers, isReady))
      epilogues[op] = last;
  }
  return epilogues;
}

} // namespace tenon
