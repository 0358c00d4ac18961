#include "fusion/Epilogues.h"

#include "fusion/Body.h"

namespace tenon {

/// How many of `ops`, which are in program order, make one kernel. A kernel has one result, so only
/// the last of them may have users outside it.
static size_t lengthOfEpilogue(ArrayRef<mlir::Operation *> ops) {
  DenseMap<mlir::Operation *, size_t> positions;
  for (auto [position, op] : llvm::enumerate(ops))
    positions[op] = position;
  size_t length = 0, lastUse = 0;
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (lastUse <= position)
      length = position + 1;
    for (mlir::Operation *user : op->getUsers())
      lastUse = std::max(lastUse, positions.lookup_or(user, ops.size()));
  }
  return length;
}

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
    // Failing that, an earlier contraction can wait for the other operands if nothing else reads
    // it.
    auto canWait = [&](mlir::Operation *producer) {
      return epilogues.lookup(producer) && producer->getBlock() == op->getBlock() &&
             producer->hasOneUse();
    };
    if (!isa<MapOp>(op) || last == 0)
      continue;
    if (llvm::all_of(producers, isReady))
      epilogues[op] = last;
    else if (auto *waiting = llvm::find_if(producers, canWait); waiting != producers.end())
      epilogues[op] = epilogues.lookup(*waiting);
  }
  std::vector<SmallVector<mlir::Operation *>> candidates(contractions);
  for (mlir::Operation *op : ops)
    if (int number = epilogues.lookup(op))
      candidates[number - 1].push_back(op);
  for (ArrayRef<mlir::Operation *> own : candidates)
    for (mlir::Operation *op : own.drop_front(lengthOfEpilogue(own)))
      epilogues.erase(op);
  return epilogues;
}

} // namespace tenon
