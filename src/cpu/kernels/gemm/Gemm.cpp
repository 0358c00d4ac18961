/// The task of a matrix product or a convolution: a loop over the items of its partition.

#include "cpu/kernels/CancellationPoints.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/gemm/GemmEmitter.h"

namespace tenon::cpu {

static Launch emitBlocks(Task &task, GemmEmitter &gemm) {
  Partition partition = partitionGemm(gemm.shape(), task.context.machine());
  task.code.loop(task.begin, task.end, 1, [&](Val item) {
    auto own = gemm.body.rangesOf(partition, item);
    auto next = gemm.body.rangesOf(partition, item + 1);
    gemm.startBatch(own[0].begin);
    gemm.emitBlock(own[1], own[2].begin, gemm.body.index(partition.axes[2].unit),
                   gemm.panelsOf(next[0].begin, next[2].begin));
  });
  return task.finish(partition);
}

static Launch emitRoundedRows(Task &task, GemmEmitter &gemm) {
  Code &code = task.code;
  int64_t width = gemm.shape().nc;
  Partition partition = partitionGemmByRows(gemm.shape(), task.context.machine());
  code.loop(task.begin, task.end, 1, [&](Val item) {
    auto own = gemm.body.rangesOf(partition, item);
    auto [begin, end] = own[2];
    gemm.startBatch(own[0].begin);
    gemm.roundRows(own[1]);
    code.loop(begin, end, width, [&](Val column) {
      leaveIfStopped(task);
      Val next = select(column + width < end, column + width, begin);
      gemm.emitBlock(own[1], column, code.word(width), gemm.panelsOf(own[0].begin, next));
    });
  });
  return task.finish(partition);
}

Launch emitGemm(Kernel kernel, EmitContext &context) {
  Task task(context, "contraction");
  GemmEmitter gemm(cast<GenerateOp>(kernel), task);
  return gemm.roundsRows() ? emitRoundedRows(task, gemm) : emitBlocks(task, gemm);
}

} // namespace tenon::cpu
