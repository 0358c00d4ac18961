#include "exporters/whole/WholeTensors.h"

#include "exporters/whole/Lanes.h"
#include "exporters/whole/Rewriting.h"
#include "exporters/whole/Tables.h"
#include "exporters/whole/Updates.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon::exporters {
namespace {

bool cannotFinish(mlir::Block &block) {
  auto owner = dyn_cast<IfOp>(block.getParentOp());
  if (auto known = owner ? owner.getCondition().getDefiningOp<FromDimsOp>() : nullptr) {
    Dim truth = known.getValues().front();
    if (proves(block.getParent() == &owner.getThen() ? eq(truth, 0) : ne(truth, 0)))
      return true;
  }
  return llvm::any_of(block.getOps<RequireOp>(),
                      [](RequireOp op) { return prove(op.getCondition()) == Proof::No; });
}

/// A branch that is ruled out, or that always fails, need not be valid. So it is made to yield
/// zeros, which also end a loop.
void emptyFailingBlocks(mlir::func::FuncOp function) {
  Builder builder(function, nullptr);
  function.walk<mlir::WalkOrder::PreOrder>([&](mlir::Block *block) {
    mlir::Operation *owner = block->getParentOp();
    if (!has<traits::ControlFlow>(owner) || !cannotFinish(*block))
      return;
    block->clear();
    Builder::Scope scope(builder, block);
    builder.setLocation(owner->getLoc());
    Substitution open;
    for (Dim symbol : symbolsIn(owner->getResults()))
      open[symbol] = 0;
    Tensors zeros;
    for (mlir::Value result : tensorsIn(owner->getResults())) {
      Dims shape =
          llvm::map_to_vector<4>(shapeOf(result), [&](Dim dim) { return substitute(dim, open); });
      zeros.push_back(builder.refine(zerosOf(shape, dtypeOf(result)), shape));
    }
    builder.insert(YieldOp::getOperationName(), valuesOf(zeros), {});
  });
}

Tensor gatherInRange(GatherOp op) {
  Tensor input = tensorOf(op.getInput());
  Tensor indices = tensorOf(op.getIndices());
  Dim size = input.dim(op.getAxis());
  if (size == 0)
    return zerosOf(shapeOf(op), dtypeOf(op));
  if (std::optional<Array> known = indices.constant();
      known && llvm::all_of(llvm::seq(known->count()), [&](int64_t at) {
        return known->integer(at) >= 0 && proves(lt(known->integer(at), size));
      }))
    return {};
  return gather(input, clampedTo(where(indices < 0, indices + fromDim(size), indices), size),
                op.getAxis());
}

/// Such a view is empty, or in a loop that never runs. But a verifier may refuse it.
bool showsTooMuch(mlir::Operation *op) {
  if (has<traits::View>(op) && hasNoElements(shapeOf(op->getOperand(0))))
    return true;
  auto part = dyn_cast<SliceOp>(op);
  return part && !llvm::equal(shapeOf(part), shapeOf(part.getInput()),
                              [](Dim size, Dim length) { return !proves(gt(size, length)); });
}

/// Whether no dialect has the view `op`, because an index depends on what is known only at run
/// time.
bool needsIndices(mlir::Operation *op) {
  if (auto part = dyn_cast<SliceOp>(op))
    return !llvm::all_of(part.getSteps(),
                         [](Dim step) { return step.constant() > 0 || step == -1; });
  auto repeat = dyn_cast<BroadcastOp>(op);
  if (!repeat)
    return false;
  ArrayRef<Dim> from = shapeOf(repeat.getInput());
  return !llvm::equal(from, shapeOf(repeat).take_back(from.size()), [](Dim size, Dim wanted) {
    return proves(eq(size, wanted)) || proves(eq(size, 1));
  });
}

/// Leaves only the pool `fold` in `op`, and computes the rest of its body from that.
void isolatePool(GenerateOp op, FoldOp fold) {
  Builder &builder = Builder::current();
  mlir::Value result = op.getResult();
  Dims shape(shapeOf(op));
  SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  result.setType(builder.type(shape, dtypeOf(fold.getResult(0))));
  builder.moveBefore(op->getNextNode());
  Lanes lanes(symbolsIn(op.getBody().getArguments()), shape);
  lanes.supply(fold.getResult(0), tensorOf(result));
  Tensor rest = builder.refine(broadcastTo(lanes.run(op.getBody()).front(), shape), shape);
  for (mlir::OpOperand *use : uses)
    use->set(valueOf(rest));

  mlir::Block &body = op.getBody().front();
  body.back().setOperand(0, fold.getResult(0));
  for (RequireOp requirement : llvm::make_early_inc_range(body.getOps<RequireOp>()))
    requirement.erase();
}

DenseSet<mlir::Operation *> isolatePools(mlir::func::FuncOp function,
                                         function_ref<bool(const Pooling &)> keepsPool) {
  Builder builder(function, evaluateOp);
  DenseSet<mlir::Operation *> pools;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto generator = dyn_cast<GenerateOp>(op);
    if (!generator || hasNoElements(shapeOf(generator)))
      continue;
    for (FoldOp fold : generator.getBody().getOps<FoldOp>())
      if (std::optional<Pooling> pool = matchPool(generator, fold, builder.facts());
          pool && keepsPool(*pool)) {
        isolatePool(generator, fold);
        pools.insert(op);
        break;
      }
  }
  return pools;
}

Tensor vectorize(GenerateOp op) {
  Lanes lanes(symbolsIn(op.getBody().getArguments()), shapeOf(op));
  return broadcastTo(lanes.run(op.getBody()).front(), shapeOf(op));
}

} // namespace

void lowerToWholeTensors(mlir::func::FuncOp function,
                         function_ref<bool(const Pooling &)> keepsPool) {
  emptyFailingBlocks(function);
  rewriteOps(function, evaluateOp, [](mlir::Operation *op) {
    mlir::Value result = op->getResult(0);
    if (hasNoElements(shapeOf(result)) || showsTooMuch(op))
      return zerosOf(shapeOf(result), dtypeOf(result));
    if (auto lookup = dyn_cast<GatherOp>(op))
      return gatherInRange(lookup);
    return needsIndices(op) ? byElements(op) : Tensor();
  });
  DenseSet<mlir::Operation *> pools = isolatePools(function, keepsPool);
  rewriteOps(function, evaluateOp, [&](mlir::Operation *op) {
    if (auto writes = dyn_cast<UpdateOp>(op))
      return vectorize(writes);
    return isa<GenerateOp>(op) && !pools.contains(op) ? vectorize(cast<GenerateOp>(op)) : Tensor();
  });
  foldTables(function);
  simplifyOps(function);
}

} // namespace tenon::exporters
