/// Inner loops. In a vector loop, each lane runs its own; outside one, a reduction is vectorised.

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Functions.h"
#include "cpu/kernels/BodyEmitter.h"
#include "cpu/passes/Body.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tenon::cpu {

/// A shorter loop does not pay for combining the lanes at its end.
static constexpr int64_t shortestVectorReduction = 6;

static Dim indexOf(FoldOp op) { return symbolOf(op.getBody().getArguments().back()); }

std::optional<Function> reductionOf(FoldOp op) {
  if (op.getNumResults() != 1 ||
      llvm::any_of(llvm::make_pointer_range(op.getBody().front()), hasLoop))
    return std::nullopt;
  mlir::Value carried = op.getBody().getArgument(0);
  auto step = yieldedBy(op.getBody())[0].getDefiningOp<MapOp>();
  if (!step || !isReduction(step.getFunction()) || !step->hasOneUse() || !carried.hasOneUse() ||
      *carried.user_begin() != step)
    return std::nullopt;
  return step.getFunction();
}

Vals BodyEmitter::emitStep(FoldOp op, ArrayRef<Val> carried) {
  for (auto [argument, value] : llvm::zip(op.getBody().getArguments(), carried))
    setValue(argument, value);
  return emitRegion(op.getBody(), carried.empty() ? 1 : carried.front().lanes());
}

Vals BodyEmitter::emitFold(FoldOp op) {
  Dim extent = resolve(op.getExtents().front());
  if (std::optional<Function> reduction = reductionOf(op);
      reduction && lanes.count == 1 && !facts.proves(lt(extent, shortestVectorReduction)))
    return {emitVectorReduction(op, *reduction)};

  unsigned width = varies(op) ? lanes.count : 1;
  Vals initial = llvm::map_to_vector<4>(op.getInitial(),
                                        [&](mlir::Value x) { return valueOf(x).spread(width); });
  Val count = emit(extent);
  if (!count.isVector())
    return code.loop(code.word(0), count, 1, initial, [&](Val k, ArrayRef<Val> carried) {
      setSymbol(indexOf(op), k);
      return emitStep(op, carried);
    });

  // The lanes differ in their counts, and each drops out at its own.
  count = lanes.mask ? select(lanes.mask, count, count.like(0)) : count;
  Val longest = code.val(code.CreateIntMaxReduce(count, /*IsSigned=*/true));
  return code.loop(code.word(0), longest, 1, initial, [&](Val k, ArrayRef<Val> carried) {
    setSymbol(indexOf(op), k);
    llvm::SaveAndRestore outer(lanes.mask, k < count);
    Vals next = emitStep(op, carried);
    for (auto [value, previous] : llvm::zip_equal(next, carried))
      value = select(lanes.mask, value, previous);
    return next;
  });
}

Val BodyEmitter::emitVectorReduction(FoldOp op, Function reduction) {
  DType dtype = dtypeOf(op.getResult(0));
  auto combine = [&](Val a, Val b) {
    return emitFunction(reduction, {a, b}, dtype, dtype, task.context);
  };
  Dim extent = resolve(op.getExtents().front());
  Val identity = emitConstant(code, identityOf(reduction, dtype)).spread(standardLanes);
  Val partial = vectorLoop(indexOf(op), code.word(0), emit(extent), extent, standardLanes, identity,
                           [&](Val, ArrayRef<Val> carried) { return emitStep(op, carried); })
                    .front();

  for (unsigned half = standardLanes / 2; half > 0; half /= 2) {
    Val low = code.val(code.CreateShuffleVector(partial, llvm::createSequentialMask(0, half, 0)));
    Val high =
        code.val(code.CreateShuffleVector(partial, llvm::createSequentialMask(half, half, 0)));
    partial = combine(low, high);
  }
  return combine(valueOf(op.getInitial()[0]),
                 code.val(code.CreateExtractElement(partial, uint64_t{0})));
}

} // namespace tenon::cpu
