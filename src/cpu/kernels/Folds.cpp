/// Inner loops. In a vector loop, each lane runs its own; outside one, a reduction is vectorised.

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Functions.h"
#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/CancellationPoints.h"
#include "fusion/Body.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tenon::cpu {

/// A shorter loop does not pay for combining the lanes at its end.
static constexpr int64_t shortestVectorReduction = 6;

/// Rounding errors grow with the terms that are added in a row. A sum of more than `shortSumTerms`
/// floats restarts after each `blockTerms`, and adds up these blocks in f64.
static constexpr int64_t shortSumTerms = 64;
static constexpr int64_t blockTerms = 32;

static Dim indexOf(FoldOp op) { return symbolOf(op.getBody().getArguments().back()); }

/// The op that makes the next value of `op`, if nothing else reads that or the one before.
static mlir::Operation *stepOf(FoldOp op) {
  if (op.getNumResults() != 1)
    return nullptr;
  mlir::Value carried = op.getBody().getArgument(0);
  mlir::Operation *step = yieldedBy(op.getBody())[0].getDefiningOp();
  return step && step->hasOneUse() && carried.hasOneUse() && *carried.user_begin() == step
             ? step
             : nullptr;
}

/// How many additions each turn makes to the value of `op`, if that is a sum of floats.
static std::optional<int64_t> additionsInTurn(FoldOp op, const BodyEmitter &body) {
  mlir::Operation *step = stepOf(op);
  if (auto map = dyn_cast_or_null<MapOp>(step))
    return map.getFunction() == Function::Add && isFloat(dtypeOf(map)) && !isHalf(dtypeOf(map))
               ? std::optional(1)
               : std::nullopt;
  auto inner = dyn_cast_or_null<FoldOp>(step);
  std::optional<int64_t> each = inner ? additionsInTurn(inner, body) : std::nullopt;
  if (!each)
    return std::nullopt;
  Dim all = body.resolve(inner.getExtents().front()) * *each;
  // A long sum arrives in one addition.
  if (!body.known().proves(le(all, shortSumTerms)))
    return 1;
  return std::max<int64_t>(all.constant().value_or(shortSumTerms), 1);
}

Vals BodyEmitter::emitTurns(FoldOp op, Val count, int64_t termsInTurn, ArrayRef<Val> initial,
                            function_ref<Vals(Val, Val, ArrayRef<Val>)> loop) {
  Dim extent = resolve(op.getExtents().front());
  bool isLong =
      mayTakeLong(extent, llvm::to_vector(llvm::make_pointer_range(op.getBody().front())), facts);
  std::optional<int64_t> additions = additionsInTurn(op, *this);
  if (!additions || facts.proves(le(extent * *additions, shortSumTerms * termsInTurn)))
    return withCancellationPoints(task, isLong, count, initial, loop);

  DType dtype = dtypeOf(op.getResult(0));
  int64_t block = std::max<int64_t>(blockTerms / *additions, 1) * termsInTurn;
  auto addBlocks = [&](Val begin, Val end, ArrayRef<Val> before) {
    return code.loop(begin, end, block, before, [&](Val first, ArrayRef<Val> total) -> Vals {
      Val sum = loop(first, atMost(first + block, end), initial[0].like(-0.0))[0];
      return {total[0] + emitConvert(sum, dtype, DType::F64)};
    });
  };
  Vals total = withCancellationPoints(task, isLong, count,
                                      emitConvert(initial[0], dtype, DType::F64), addBlocks);
  return {emitConvert(total[0], DType::F64, dtype)};
}

static Val combineLanes(Val lanes, function_ref<Val(Val, Val)> combine) {
  Code &code = lanes.code();
  for (unsigned half = lanes.lanes() / 2; half > 0; half /= 2)
    lanes = combine(
        code.val(code.CreateShuffleVector(lanes, llvm::createSequentialMask(0, half, 0))),
        code.val(code.CreateShuffleVector(lanes, llvm::createSequentialMask(half, half, 0))));
  return code.val(code.CreateExtractElement(lanes, uint64_t{0}));
}

bool mayFail(mlir::Operation *op) {
  auto visit = [](mlir::Operation *inner) {
    auto map = dyn_cast<MapOp>(inner);
    bool divides = map && isInteger(dtypeOf(map)) &&
                   (map.getFunction() == Function::Div || map.getFunction() == Function::Rem);
    return mlir::WalkResult(mlir::failure(divides || isa<RequireOp>(inner)));
  };
  return op->walk(visit).wasInterrupted();
}

/// For "any" and "all": has `turns` go through `terms` until some lane differs from `identity`.
static Vals untilDecided(Range<Val> terms, Val lanes, Val identity,
                         function_ref<Vals(Val, Val, ArrayRef<Val>)> turns) {
  constexpr int64_t termsBetweenTests = int64_t{4} * standardLanes;
  auto isOpen = [&](ArrayRef<Val> state) {
    return (state[0] < terms.end) & ~any(state[1] ^ identity);
  };
  return {lanes.code().repeat({terms.begin, lanes}, isOpen, [&](ArrayRef<Val> state) {
    Val end = atMost(state[0] + termsBetweenTests, terms.end);
    return Vals{end, turns(state[0], end, state[1])[0]};
  })[1]};
}

std::optional<Function> reductionOf(FoldOp op) {
  auto step = dyn_cast_or_null<MapOp>(stepOf(op));
  if (!step || !isReduction(step.getFunction()) ||
      llvm::any_of(llvm::make_pointer_range(op.getBody().front()), hasLoop))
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
  if (reductionOf(op) && lanes.count == 1 && !facts.proves(lt(extent, shortestVectorReduction)))
    return {emitVectorReduction(op)};

  unsigned width = varies(op) ? lanes.count : 1;
  Vals initial = llvm::map_to_vector<4>(op.getInitial(),
                                        [&](mlir::Value x) { return valueOf(x).spread(width); });
  Val count = emit(extent);
  auto loop = [&](Val turns, function_ref<Vals(Val, ArrayRef<Val>)> turn) {
    return emitTurns(op, turns, 1, initial, [&](Val begin, Val end, ArrayRef<Val> carried) {
      return code.loop(begin, end, 1, carried, turn);
    });
  };
  if (!count.isVector())
    return loop(count, [&](Val k, ArrayRef<Val> carried) {
      setSymbol(indexOf(op), k);
      return emitStep(op, carried);
    });

  // The lanes differ in their counts, and each drops out at its own.
  count = lanes.mask ? select(lanes.mask, count, count.like(0)) : count;
  Val longest = code.val(code.CreateIntMaxReduce(count, /*IsSigned=*/true));
  return loop(longest, [&](Val k, ArrayRef<Val> carried) {
    setSymbol(indexOf(op), k);
    llvm::SaveAndRestore outer(lanes.mask, k < count);
    Vals next = emitStep(op, carried);
    for (auto [value, previous] : llvm::zip_equal(next, carried))
      value = select(lanes.mask, value, previous);
    return next;
  });
}

Val BodyEmitter::emitVectorReduction(FoldOp op, function_ref<void()> beforeTurn) {
  Function reduction = cast<MapOp>(stepOf(op)).getFunction();
  DType dtype = dtypeOf(op.getResult(0));
  auto combine = [&](Val a, Val b) {
    return emitFunction(reduction, {a, b}, dtype, dtype, task.runtime);
  };
  Val initial = valueOf(op.getInitial()[0]);
  Val identity = emitConstant(code, identityOf(reduction, dtype)).spread(standardLanes);
  Dim extent = resolve(op.getExtents().front());
  bool stopsEarly = dtype == DType::Bool && !beforeTurn && !mayFail(op);
  auto loop = [&](ArrayRef<Val> start, function_ref<Vals(ArrayRef<Val>)> step) {
    auto turns = [&](Val begin, Val end, ArrayRef<Val> before) {
      return vectorLoop(indexOf(op), begin, end, extent, standardLanes, before,
                        [&](Val, ArrayRef<Val> carried) {
                          if (beforeTurn)
                            beforeTurn();
                          return step(carried);
                        });
    };
    return emitTurns(op, emit(extent), standardLanes, start,
                     [&](Val begin, Val end, ArrayRef<Val> before) {
                       return stopsEarly ? untilDecided({begin, end}, before[0], identity, turns)
                                         : turns(begin, end, before);
                     });
  };
  if (!isFloat(dtype) || (reduction != Function::Min && reduction != Function::Max)) {
    Val partial = loop(identity, [&](ArrayRef<Val> carried) { return emitStep(op, carried); })[0];
    return combine(initial, combineLanes(partial, combine));
  }

  // With NaNs noted on the side, each step waits for one instruction and not for three.
  auto extreme = [&](Val a, Val b) {
    return reduction == Function::Min ? atMost(a, b) : atLeast(a, b);
  };
  mlir::Operation *last = yieldedBy(op.getBody())[0].getDefiningOp();
  mlir::Value term = last->getOperand(last->getOperand(0) == op.getBody().getArgument(0) ? 1 : 0);
  Vals partial = loop({identity, identity.like(0)}, [&](ArrayRef<Val> carried) -> Vals {
    emitStep(op, carried.front());
    Val value = valueOf(term);
    return {extreme(carried[0], value), select(isNaN(value), value, carried[1])};
  });
  Val result = combine(initial, combineLanes(partial[0], extreme));
  return select(any(isNaN(partial[1])), result.like(NAN), result);
}

} // namespace tenon::cpu
