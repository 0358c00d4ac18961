#include "core/builder/Builder.h"
#include "core/builder/Replay.h"
#include "core/ir/State.h"
#include "fusion/Body.h"
#include "fusion/Ownership.h"
#include "fusion/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// Whether nothing reads `value`, under any shape, once the op of `last` has begun.
bool diesAt(mlir::Value value, mlir::OpOperand &last) {
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand &use) {
    if (&use == &last)
      return true;
    if (has<traits::Aliases>(use.getOwner()))
      return diesAt(use.getOwner()->getResult(0), last);
    return last.getOwner()
        ->getBlock()
        ->findAncestorOpInBlock(*use.getOwner())
        ->isBeforeInBlock(last.getOwner());
  });
}

/// Whether the op of `use` can take over the memory of its operand.
bool canTake(mlir::OpOperand &use, DenseSet<mlir::Value> &taken) {
  mlir::Operation *op = use.getOwner();
  mlir::Value storage = storageOf(use.get());
  if (storage.getParentBlock() != op->getBlock())
    return false;
  auto carried = dyn_cast<mlir::BlockArgument>(storage);
  bool staysCarried =
      carried && isa<WhileOp>(op->getParentOp()) &&
      (isa<UpdateOp>(op) || (isa<YieldOp>(op) && carried.getArgNumber() == use.getOperandNumber()));
  if (!fillsMemory(storage.getDefiningOp()) && !staysCarried)
    return false;
  mlir::Value contents = lookThrough<traits::Aliases>(use.get());
  return (!isa<UpdateOp, WhileOp>(op) || diesAt(contents, use)) && taken.insert(contents).second;
}

/// The values that `op` and the ops in it read, but for the target of `skipped`.
void addReads(mlir::Operation *op, UpdateOp skipped, llvm::SmallVectorImpl<mlir::Value> &reads) {
  op->walk([&](mlir::Operation *inner) {
    llvm::append_range(reads, inner->getOperands().drop_front(inner == skipped ? 1 : 0));
  });
}

/// Whether what `update` writes, or where, comes from what `state` held before the call: through
/// earlier kernels, or through other state that is made from it. To read `state` after a write is
/// what the next layer of a stacked cache does, and is not counted.
bool isRecurrent(mlir::func::FuncOp function, UpdateOp update, mlir::BlockArgument state) {
  SmallVector<mlir::Value> pending;
  addReads(update, update, pending);
  DenseSet<mlir::Value> seen;
  while (!pending.empty()) {
    mlir::Value value = pending.pop_back_val();
    if (value == state)
      return true;
    if (value.getParentBlock() != &function.front() || !seen.insert(value).second)
      continue;
    if (mlir::Operation *op = value.getDefiningOp()) {
      if (!isa<UpdateOp>(op) || storageOf(value) != state)
        addReads(op, {}, pending);
      continue;
    }
    for (auto [result, returned] : llvm::enumerate(yieldedBy(function.getBody())))
      if (writtenBy(function, result) == cast<mlir::BlockArgument>(value).getArgNumber())
        pending.push_back(returned);
  }
  return false;
}

/// Whether the new elements of `update` are independent of those that `state` holds.
bool onlyOverwrites(mlir::func::FuncOp function, UpdateOp update, mlir::BlockArgument state) {
  mlir::Value current = update.getBody().getArgument(0);
  mlir::WalkResult loads = update.walk([&](LoadOp load) {
    mlir::Value read = storageOf(load.getInput());
    return mlir::WalkResult(mlir::success(read != current && read != state));
  });
  return !loads.wasInterrupted() && !isRecurrent(function, update, state);
}

/// The buffer that `value` is the whole of. Only appends, and the branches around them, give such a
/// value. They work in place, as nothing can see them before they are done.
std::optional<Buffer> bufferIn(mlir::Value value) {
  value = storageOf(value);
  if (auto branches = value.getDefiningOp<IfOp>())
    return bufferIn(yieldedBy(branches.getThen())[cast<mlir::OpResult>(value).getResultNumber()]);
  auto argument = dyn_cast<mlir::BlockArgument>(value);
  return argument ? bufferOf(argument) : std::nullopt;
}

/// The uses by which `returned` comes from the state that it replaces, if all can work in the
/// state's own memory, as the writes to a static cache can. Any other change is made to a copy.
SmallVector<mlir::OpOperand *> usesInPlace(mlir::func::FuncOp function, mlir::OpOperand &returned) {
  auto state = dyn_cast<mlir::BlockArgument>(storageOf(returned.get()));
  if (!state || !isState(state) || bufferOf(state) ||
      writtenBy(function, returned.getOperandNumber()) != state.getArgNumber() ||
      tensorOf(state).shape() != tensorOf(returned.get()).shape())
    return {};
  SmallVector<mlir::OpOperand *> uses = {&returned};
  for (mlir::Value value = lookThrough<traits::Aliases>(returned.get()); value != state;) {
    auto update = value.getDefiningOp<UpdateOp>();
    uses.push_back(&update.getTargetMutable());
    value = lookThrough<traits::Aliases>(update.getTarget());
    if (!onlyOverwrites(function, update, state) || !diesAt(value, *uses.back()))
      return {};
  }
  return uses;
}

/// Whether the steps along the last axis of `update` write neighbouring elements.
bool writesRuns(UpdateOp update) {
  Dims indices = symbolsIn(update.getBody().getArguments());
  auto write = cast<WriteOp>(update.getBody().front().back());
  Dim position = simplify(linearize(write.getIndex(), shapeOf(update)));
  if (indices.empty() || strideIn(position, indices.back()) != Dim(1))
    return false;
  DenseMap<mlir::Operation *, size_t> depths = loopDepthsIn(update);
  return llvm::none_of(update.getOps<BindOp>(), [&](BindOp op) {
    return position.mentions(symbolOf(op)) && depths[op] == indices.size();
  });
}

bool isReturned(mlir::func::FuncOp function, mlir::Value value) {
  return llvm::any_of(yieldedBy(function.getBody()), [&](mlir::Value returned) {
    return lookThrough<traits::Aliases>(returned) == value;
  });
}

/// See `overwrittenAttribute`.
void listOverwritten(Builder &builder, UpdateOp update) {
  builder.moveBefore(update);
  Dims shape(update.getSteps());
  if (writesRuns(update))
    shape.back() = simplify(min(shape.back(), 1));
  Tensor starts = generateUnchecked(shape, [&](Index index) {
    return fromDim(linearize(buildWrite(update, index).index, shapeOf(update)));
  });
  auto kernel = valueOf(starts).getDefiningOp<GenerateOp>();
  kernel->setAttr(overwrittenAttribute, builder.ops().getUnitAttr());
  // The new elements are not needed here.
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(kernel.getBody().front())))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
}

} // namespace

void insertCopies(mlir::func::FuncOp function) {
  Builder builder(function, nullptr);
  DenseSet<mlir::OpOperand *> inPlace;
  for (mlir::OpOperand &returned : function.front().getTerminator()->getOpOperands())
    inPlace.insert_range(usesInPlace(function, returned));
  DenseSet<mlir::Value> taken;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (!isa<UpdateOp, WhileOp, YieldOp, mlir::func::ReturnOp>(op))
      continue;
    for (mlir::OpOperand &use :
         op->getOpOperands().take_front(tensorsIn(op->getOperands()).size())) {
      std::optional<Buffer> buffer = bufferIn(use.get());
      if (auto update = dyn_cast<UpdateOp>(op);
          update &&
          (buffer ? buffer->overwrites && isReturned(function, update) : inPlace.contains(&use)))
        listOverwritten(builder, update);
      if (buffer || inPlace.contains(&use) || canTake(use, taken))
        continue;
      builder.moveBefore(op);
      mlir::Value original = use.get();
      Dim count = product(shapeOf(original));
      Tensor flat = reshape(tensorOf(original), count);
      Tensor copy = generateUnchecked(count, [&](Index index) { return flat.at(index); });
      use.set(valueOf(builder.refine(reshape(copy, shapeOf(original)), shapeOf(original))));
    }
  }
}

} // namespace tenon
