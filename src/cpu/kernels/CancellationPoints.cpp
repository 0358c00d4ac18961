#include "cpu/kernels/CancellationPoints.h"

#include "tenon/abi.h"

namespace tenon::cpu {

/// Well under a millisecond.
static constexpr int64_t mostUnwatchedSteps = 1 << 16;
/// Enough that looking costs nothing.
static constexpr int64_t turnsBetweenPoints = 1 << 12;

/// Of the deepest loops in `op`. One of unknown length has its own points.
static int64_t stepsIn(mlir::Operation *op) {
  int64_t steps = 1;
  for (mlir::Region &region : op->getRegions())
    for (mlir::Operation &inner : region.getOps())
      steps = std::max(steps, stepsIn(&inner));
  if (auto fold = dyn_cast<FoldOp>(op))
    steps *= std::min(fold.getExtents().front().constant().value_or(1), mostUnwatchedSteps);
  return std::clamp<int64_t>(steps, 1, mostUnwatchedSteps);
}

void leaveIfStopped(Task &task) {
  task.code.exitIf(~isEqual(task.runtime.status(), int64_t{TENON_ABI_OK}), [&] { task.leave(); });
}

bool mayTakeLong(Dim extent, ArrayRef<mlir::Operation *> ops, const Facts &facts) {
  int64_t steps = 1;
  for (mlir::Operation *op : ops)
    steps = std::max(steps, stepsIn(op));
  return !facts.proves(le(extent, mostUnwatchedSteps / steps));
}

Vals withCancellationPoints(Task &task, bool isLong, Val end, ArrayRef<Val> carried,
                            function_ref<Vals(Val, Val, ArrayRef<Val>)> loop) {
  Val zero = task.code.word(0);
  if (!isLong)
    return loop(zero, end, carried);
  return task.code.loop(zero, end, turnsBetweenPoints, carried,
                        [&](Val begin, ArrayRef<Val> before) {
                          leaveIfStopped(task);
                          return loop(begin, atMost(end, begin + turnsBetweenPoints), before);
                        });
}

} // namespace tenon::cpu
