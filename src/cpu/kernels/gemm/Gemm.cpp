/// The task of a matrix product or a convolution: a loop over the items of its partition.

#include "cpu/kernels/CancellationPoints.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/gemm/GemmEmitter.h"
#include "cpu/kernels/gemm/OuterProducts.h"
#include "cpu/kernels/gemm/TransposedGemm.h"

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

namespace {

/// A task of a GEMV whose threads share its depth. The first leaves the sums of each part, and the
/// second adds them up.
class GemvStep {
public:
  GemvStep(GenerateOp kernel, EmitContext &context)
      : task(context, "gemv"), code(task.code),
        gemm(kernel, sharingScratch(task), /*isGemvOnly=*/true), parts(gemm.gemvParts()),
        stride(ceilDiv(gemm.matrices.columns, panelWidth) * panelWidth),
        sums(gemm.body.scratch(parts.parts * gemm.shape().mr * stride * sizeof(float))) {
    gemm.startBatch(code.word(0));
  }

  Launch emitParts() {
    Partition partition = partitionGemvParts(gemm.shape(), parts, task.context.machine());
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = gemm.body.rangesOf(partition, item);
      Val part = quotient(own[1].begin, gemm.body.index(parts.unit));
      gemm.sumGemvPart(own[0].begin, own[1], sumsOf(part, own[0].begin), gemm.body.index(stride));
    });
    return task.finish(partition);
  }

  /// It is too short for other threads to help.
  Launch emitTotals() {
    Val zero = code.word(0), zeros = code.zeros(panelWidth), rows = gemm.body.index(gemm.rows);
    code.loop(zero, rows * gemm.body.index(stride), panelWidth, [&](Val offset) {
      Vals total = code.loop(
          zero, gemm.body.index(parts.parts), 1, zeros, [&](Val part, ArrayRef<Val> before) {
            return Vals{before[0] + code.load(zeros.type(), sumsOf(part, offset))};
          });
      code.store(total[0], sumsOf(zero, offset));
    });
    gemm.emitEpilogues({zero, rows}, {zero, gemm.body.index(gemm.matrices.columns)}, sums,
                       gemm.body.index(stride));
    return task.finish(1, 1);
  }

private:
  static Task &sharingScratch(Task &task) {
    task.sharesScratch = true;
    return task;
  }

  Val sumsOf(Val part, Val offset) {
    return code.atFloat(sums, part * gemm.body.index(gemm.shape().mr * stride) + offset);
  }

  Task task;
  Code &code;
  GemmEmitter gemm;
  Split parts;
  Dim stride;
  /// `[part, row, column]`.
  Val sums;
};

} // namespace

static Launches emitWithPanels(GenerateOp product, EmitContext &context) {
  Task task(context, "contraction");
  GemmEmitter gemm(product, task);
  Launch whole = gemm.roundsRows() ? emitRoundedRows(task, gemm) : emitBlocks(task, gemm);
  Launches launches = {whole};
  Dim isGemv = gemm.shape().isGemv;
  bool mayShareDepth = gemm.gemvParts().parts != 1 && gemm.batches == 1;
  Dim sharesDepth = mayShareDepth ? sharesGemvDepth(gemm.shape(), context.machine()) : -1;
  if (gemm.leavesOutGemv() && isGemv != -1) {
    Task few(context, "gemv");
    GemmEmitter gemv(product, few, /*isGemvOnly=*/true);
    launches = {whole.onlyIf(-1 - isGemv),
                emitBlocks(few, gemv).onlyIf(min(isGemv, -1 - sharesDepth))};
  } else if (mayShareDepth) {
    launches = {whole.onlyIf(-1 - sharesDepth)};
  }
  if (mayShareDepth)
    llvm::append_values(launches, GemvStep(product, context).emitParts().onlyIf(sharesDepth),
                        GemvStep(product, context).emitTotals().onlyIf(sharesDepth));
  return launches;
}

Launches emitGemm(Kernel kernel, EmitContext &context) {
  auto product = cast<GenerateOp>(kernel);
  std::optional<WeightInPlace> weight = WeightInPlace::of(product, context.facts);
  if (weight && weight->stepStride == 1)
    return emitTransposedGemm(product, *weight, context);
  Dim hasFewRows = weight ? suitsOuterProducts(product, *weight) : -1;
  if (!weight || context.facts.proves(lt(hasFewRows, 0)))
    return emitWithPanels(product, context);
  Launches launches = {emitOuterProducts(product, *weight, context).onlyIf(hasFewRows)};
  if (!context.facts.proves(ge(hasFewRows, 0)))
    for (const Launch &launch : emitWithPanels(product, context))
      launches.push_back(launch.onlyIf(-1 - hasFewRows));
  return launches;
}

} // namespace tenon::cpu
