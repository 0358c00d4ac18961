#include "cpu/kernels/loops/LoopNest.h"

#include "core/builder/Builder.h"
#include "cpu/kernels/CancellationPoints.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/loops/Transposing.h"
#include "cpu/partition/Rows.h"

namespace tenon::cpu {

/// A shorter axis is faster as a scalar loop.
static constexpr int64_t shortestVectorAxis = 4;
/// A window keeps this many registers of sums, to hide the latency of each and share its tests.
static constexpr int64_t windowRegisters = 4;

LoopNest::LoopNest(mlir::Operation *kernel, Task &task)
    : body(task), task(task), code(task.code), facts(task.context.facts),
      block(kernel->getRegion(0).front()), result(kernel->getResult(0)),
      indices(symbolsIn(block.getArguments())), depths(loopDepthsIn(kernel)) {
  auto update = dyn_cast<UpdateOp>(kernel);
  extents = Dims(update ? update.getSteps() : shapeOf(result));
  for (int64_t axis : llvm::seq(std::ssize(extents)))
    isIndependent.push_back(!update || llvm::is_contained(update.getIndependent(), axis));
  address = linearize(update ? cast<WriteOp>(block.back()).getIndex() : ArrayRef(indices),
                      shapeOf(result));
}

Launch LoopNest::emit() {
  chooseInterleaving();
  chooseLanes();
  chooseSharing();
  Partition partition = partitionLoops(extents, shared, isLastAxisCut(), pieceLength);
  emitItems(partition.counts());

  // Nothing may be read if any axis is empty.
  Dim items = partition.items();
  for (Dim extent : extents)
    items = items * clamp(extent, 0, 1);
  return task.finish(items, partition.grain);
}

void LoopNest::startRow(FoldOp known, Val itsValue) {
  for (size_t depth : llvm::seq(extents.size()))
    for (mlir::Operation &op : block.without_terminator())
      if (depths[&op] == depth)
        &op == known ? body.setValue(op.getResult(0), itsValue) : body.emitOp(&op);
}

void LoopNest::finishRow() {
  chooseLanes();
  emitAxis(extents.size() - 1, {});
}

/// As when the three planes of an image become its channels: the lanes run along the axis before.
void LoopNest::chooseInterleaving() {
  size_t rank = extents.size();
  mlir::Operation *kernel = block.getParentOp();
  if (rank < 2 || !isa<GenerateOp>(kernel) || isa<AssembleOp>(kernel->getParentOp()) ||
      !extents.back().constant() || extents.back().offset() < 2 ||
      extents.back().offset() >= shortestVectorAxis ||
      facts.proves(lt(extents[rank - 2], standardLanes)) || hasLoop(kernel) ||
      hasStridedLoad(kernel, indices[rank - 2], facts))
    return;
  interleaved = extents.pop_back_val().offset();
  isIndependent.pop_back();
}

void LoopNest::chooseLanes() {
  if (extents.empty() || !isIndependent.back() ||
      facts.proves(lt(extents.back(), shortestVectorAxis)))
    return;
  bool hasWindow = false;
  bool reducesRuns = false;
  for (auto [op, depth] : depths)
    if (depth == extents.size())
      op->walk([&](FoldOp fold) {
        hasWindow = true;
        Dim inner = symbolOf(fold.getBody().getArguments().back());
        reducesRuns |= reductionOf(fold) && !hasStridedLoad(fold, inner, facts) &&
                       hasStridedLoad(fold, indices.back(), facts);
      });
  // Then the reductions are vectorised instead.
  if (reducesRuns)
    return;
  lanes = standardLanes;
  while (hasWindow && lanes < windowRegisters * task.context.target.floatsInRegister &&
         facts.proves(eq(mod(extents.back(), 2 * lanes), 0)))
    lanes *= 2;
}

void LoopNest::chooseSharing() {
  shared = llvm::find(isIndependent, false) - isIndependent.begin();
  double cost = 1;
  for (mlir::Operation &op : block.without_terminator()) {
    // The axes inside a reduction stay with one thread, or each would repeat it.
    if (hasLoop(&op))
      shared = std::min(shared, depths[&op]);
    cost += task.context.cost.instructions(&op) /
            task.context.cost.typicalCount(
                ArrayRef(extents).drop_front(std::min(depths[&op], extents.size())));
  }
  pieceLength = loopPieceLength(cost, lanes);
}

/// Counts through the items like an odometer, which needs no division after the first.
void LoopNest::emitItems(ArrayRef<Dim> itemExtents) {
  Vals limits = llvm::map_to_vector<4>(itemExtents, [&](Dim extent) { return body.index(extent); });
  code.loop(task.begin, task.end, 1, digitsOf(task.begin, limits), [&](Val, ArrayRef<Val> digits) {
    emitItem(digits);
    Vals next(digits);
    Val carry = code.word(1);
    for (auto [digit, limit] : llvm::reverse(llvm::zip_equal(next, limits))) {
      Val wraps = isEqual(digit + carry, limit);
      digit = select(wraps, code.word(0), digit + carry);
      carry = select(wraps, code.word(1), code.word(0));
    }
    return next;
  });
}

void LoopNest::emitItem(ArrayRef<Val> digits) {
  size_t fixed = isLastAxisCut() ? shared - 1 : shared;
  for (size_t axis : llvm::seq(fixed))
    body.setSymbol(indices[axis], digits[axis]);
  for (size_t depth : llvm::seq(fixed))
    emitOpsAt(depth);
  emitFrom(fixed, isLastAxisCut() ? digits.back() : Val());
}

void LoopNest::emitFrom(size_t depth, Val piece) {
  emitOpsAt(depth);
  depth == extents.size() ? emitStore() : emitAxis(depth, piece);
}

void LoopNest::emitAxis(size_t depth, Val piece) {
  Val extent = body.index(extents[depth]);
  if (piece)
    return emitLoop(depth, piece * pieceLength, atMost(extent, (piece + 1) * pieceLength));
  withCancellationPoints(task, isLong(depth), extent, {}, [&](Val begin, Val end, ArrayRef<Val>) {
    emitLoop(depth, begin, end);
    return Vals();
  });
}

/// One that only fills memory cannot be.
bool LoopNest::isLong(size_t depth) const {
  SmallVector<mlir::Operation *> loops;
  for (auto [op, itsDepth] : depths)
    if (itsDepth > depth && hasLoop(op))
      loops.push_back(op);
  return (isa<UpdateOp>(block.getParentOp()) || !loops.empty()) &&
         mayTakeLong(product(ArrayRef(extents).drop_front(depth)), loops, facts);
}

void LoopNest::emitLoop(size_t depth, Val begin, Val end) {
  if (depth + 1 < extents.size() || lanes == 1)
    return code.loop(begin, end, 1, [&](Val index) {
      body.setSymbol(indices[depth], index);
      emitFrom(depth + 1, {});
    });
  body.vectorLoop(indices[depth], begin, end, extents[depth], lanes, {}, [&](Val, ArrayRef<Val>) {
    emitFrom(depth + 1, {});
    return Vals();
  });
}

void LoopNest::emitOpsAt(size_t depth) {
  for (mlir::Operation &op : block.without_terminator())
    if (depths[&op] == depth)
      body.emitOp(&op);
}

void LoopNest::emitStore() {
  mlir::Value element = block.back().getOperand(0);
  if (!interleaved)
    return body.store(body.valueOf(element), result, address);
  Vals parts;
  for (int64_t position : llvm::seq(interleaved)) {
    body.setSymbol(indices.back(), code.word(position));
    emitOpsAt(indices.size());
    parts.push_back(body.valueOf(element));
  }
  body.storeInterleaved(parts, result, substitute(address, {{indices.back(), 0}}));
}

Launch emitLoopNest(Kernel kernel, EmitContext &context) {
  Task task(context, "loops");
  if (auto generate = dyn_cast<GenerateOp>(*kernel))
    if (std::optional<size_t> runAxis = findRunAxis(generate, context.facts))
      return emitTransposing(generate, *runAxis, task);
  return LoopNest(kernel, task).emit();
}

} // namespace tenon::cpu
