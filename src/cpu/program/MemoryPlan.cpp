#include "cpu/program/MemoryPlan.h"

#include "fusion/Ownership.h"
#include "tenon/abi.h"

#include "core/builder/Builder.h"
#include "llvm/ADT/MapVector.h"

namespace tenon::cpu {
namespace {

/// The last op of the block of `value` that reads its memory.
mlir::Operation *lastReader(mlir::Value value) {
  mlir::Operation *last = value.getDefiningOp();
  SmallVector<mlir::Value> aliases = {value};
  while (!aliases.empty())
    for (mlir::OpOperand &use : aliases.pop_back_val().getUses()) {
      mlir::Operation *user = use.getOwner();
      if (staysInPlace(use))
        aliases.push_back(user->getResult(use.getOperandNumber()));
      if (sharesMemory(user))
        aliases.push_back(user->getResult(0));
      if (mlir::Operation *reader = last->getBlock()->findAncestorOpInBlock(*user);
          last->isBeforeInBlock(reader))
        last = reader;
    }
  return last;
}

/// The tensors of which `op` reads each element only just before it writes its own at that place.
SmallVector<mlir::Value> overwritableBy(mlir::Operation *op) {
  auto kernel = dyn_cast<GenerateOp>(op);
  // A depthwise kernel computes some elements twice.
  if (!kernel || (dotOf(op) && dotOf(op).getAlgorithm() == Algorithm::Depthwise))
    return {};
  Dim own = linearize(symbolsIn(kernel.getBody().getArguments()), shapeOf(kernel));
  llvm::MapVector<mlir::Value, bool> isReadInPlace;
  kernel.walk([&](LoadOp load) {
    bool &all = isReadInPlace.try_emplace(storageOf(load.getInput()), true).first->second;
    all = all && load->getParentOp() == op && bytesOf(dtypeOf(load)) == bytesOf(dtypeOf(kernel)) &&
          simplify(load.getAddress() - own) == 0;
  });
  isReadInPlace.remove_if([](const auto &entry) { return !entry.second; });
  return llvm::to_vector(isReadInPlace.keys());
}

class Planner {
public:
  Planner(const Facts &facts, const CostModel &cost, bool sharesChunks)
      : facts(facts), cost(cost), sharesChunks(sharesChunks) {}

  void place(mlir::Operation *kernel) {
    mlir::Value result = kernel->getResult(0);
    Dim size =
        facts.simplify(max(ceilDiv(sizeInBytes(result), TENON_ALIGNMENT) * TENON_ALIGNMENT, 0));
    bool isLate =
        llvm::any_of(size.symbols(), [&](Dim symbol) { return defined.contains(symbol); });
    std::optional<size_t> &chunk = isLate ? lateChunk : earlyChunk;
    if (!chunk || !sharesChunks) {
      chunk = plan.chunks.size();
      plan.chunks.push_back({kernel});
      busyUntil.emplace_back();
    }

    size_t slot = findSlot(*chunk, kernel, size);
    Dim &slotSize = plan.chunks[*chunk].slotSizes[slot];
    slotSize = facts.simplify(max(slotSize, size));
    busyUntil[*chunk][slot] = lastReader(result);
    plan.places[result] = {*chunk, slot};
  }

  /// A size that depends on data is evaluated only after the checks that come before its kernel.
  void pass(mlir::Operation *op) {
    Dims symbols = symbolsIn(op->getResults());
    defined.insert_range(symbols);
    if (!symbols.empty() || isa<RequireOp>(op))
      lateChunk.reset();
  }

  MemoryPlan plan;

private:
  /// That of an operand which dies here, such as a residual: its lines are in the cache already.
  /// Else the free slot that is likely to fit most tightly, else the largest free one, else a new
  /// one.
  size_t findSlot(size_t chunk, mlir::Operation *kernel, Dim size) {
    for (mlir::Value operand : overwritableBy(kernel))
      if (auto found = plan.places.find(operand); found != plan.places.end() &&
                                                  found->second.chunk == chunk &&
                                                  busyUntil[chunk][found->second.slot] == kernel)
        return found->second.slot;

    Dims &sizes = plan.chunks[chunk].slotSizes;
    auto misfit = [&](size_t slot) {
      double spare = cost.typical(sizes[slot]) - cost.typical(size);
      return std::pair(spare < 0, std::abs(spare));
    };
    std::optional<size_t> best;
    for (auto [slot, reader] : llvm::enumerate(busyUntil[chunk]))
      if (reader->isBeforeInBlock(kernel) && (!best || misfit(slot) < misfit(*best)))
        best = slot;
    if (best)
      return *best;
    sizes.push_back(size);
    busyUntil[chunk].push_back(nullptr);
    return sizes.size() - 1;
  }

  const Facts &facts;
  const CostModel &cost;
  bool sharesChunks;
  /// The symbols that the block has defined so far.
  DenseSet<Dim> defined;
  std::optional<size_t> earlyChunk;
  std::optional<size_t> lateChunk;
  std::vector<SmallVector<mlir::Operation *>> busyUntil;
};

} // namespace

Dim sizeInBytes(mlir::Value tensor) { return product(shapeOf(tensor)) * bytesOf(dtypeOf(tensor)); }

bool staysInPlace(mlir::OpOperand &initial) {
  auto loop = dyn_cast<WhileOp>(initial.getOwner());
  unsigned position = initial.getOperandNumber();
  return loop &&
         storageOf(yieldedBy(loop.getBody())[position]) == loop.getBody().getArgument(position);
}

MemoryPlan planMemory(mlir::Block &block, const Facts &facts, const CostModel &cost,
                      bool sharesMemory, function_ref<bool(mlir::Value)> hasDestination) {
  Planner planner(facts, cost, sharesMemory);
  for (mlir::Operation &op : block) {
    if (fillsMemory(&op) && !hasDestination(op.getResult(0)))
      planner.place(&op);
    planner.pass(&op);
  }
  return std::move(planner.plan);
}

} // namespace tenon::cpu
