/// A group's kernels take a few rows at a time all the way, through buffers that stay in the cache.
/// They are the kernels that fusion made, so attention keeps its masks, biases and NaNs whatever
/// they are. An item is some of the rows of a batch.

#include "cpu/kernels/CancellationPoints.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/gemm/GemmEmitter.h"
#include "cpu/kernels/loops/LoopNest.h"
#include "cpu/partition/Rows.h"
#include "fusion/Ownership.h"
#include "tenon/abi.h"

#include "llvm/ADT/MapVector.h"

#include <deque>

namespace tenon::cpu {
namespace {

/// A few rows of a kernel's result.
struct Buffer {
  Val memory;
  /// Between rows, in elements.
  Dim stride;
};

/// One of a group's kernels. It is a GEMM or a loop nest.
struct Stage {
  GenerateOp kernel;
  std::optional<GemmEmitter> gemm;
  std::optional<LoopNest> loops;
  Dim batch;
  Dim row;

  BodyEmitter &body() { return gemm ? gemm->body : loops->body; }
};

class Group {
public:
  Group(GroupOp group, EmitContext &context)
      : task(context, "group"), code(task.code), sizes(task), band(bandRows(context.target.mr)) {
    auto kernels = llvm::to_vector(group.getOps<GenerateOp>());
    auto *contraction = llvm::find_if(kernels, dotOf);
    Matrices matrices(contraction != kernels.end() ? *contraction : kernels.front());
    batches = product(matrices.batch.extents);
    rows = product(matrices.rows.extents);
    for (GenerateOp kernel : kernels) {
      addStage(kernel);
      if (kernel != kernels.back())
        buffers.try_emplace(kernel, findBuffer(kernel));
    }
  }

  Launch emit() {
    auto gemms = llvm::count_if(stages, [](Stage &stage) { return stage.gemm.has_value(); });
    Partition partition = partitionGroup(
        {batches, rows, shapeOf(stages.front().kernel).back(), task.context.target.mr, gemms > 0},
        task.context.machine());

    // Scores far below the largest, such as masked ones, would give subnormal weights to the
    // second product.
    if (gemms > 1)
      task.flushSubnormals();
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = sizes.rangesOf(partition, item);
      auto [begin, end] = own[1];
      for (Stage &stage : stages)
        stage.gemm ? stage.gemm->startBatch(own[0].begin)
                   : stage.body().setSymbol(stage.batch, own[0].begin);
      code.loop(begin, end, band, [&](Val first) {
        leaveIfStopped(task);
        for (Stage &stage : stages)
          emitStage(stage, first, atMost(first + band, end));
      });
    });
    return task.finish(partition);
  }

private:
  void addStage(GenerateOp kernel) {
    Stage &stage = stages.emplace_back(kernel);
    if (dotOf(kernel)) {
      stage.gemm.emplace(kernel, task);
      stage.batch = stage.gemm->batch;
      stage.row = stage.gemm->row;
      return;
    }
    stage.loops.emplace(kernel, task);
    stage.batch = Dim::fresh("m");
    stage.row = Dim::fresh("m");
    task.context.facts.declareIndex(stage.batch, batches);
    task.context.facts.declareIndex(stage.row, rows);
    stage.body().spell(Matrices(kernel).rows, stage.batch * rows + stage.row);
  }

  /// Whether `kernel` is the last to read `earlier`, and can write each element over the one that
  /// it has just read.
  bool canOverwrite(GenerateOp kernel, GenerateOp earlier) {
    Matrices matrices(kernel);
    if (dotOf(kernel) || dtypeOf(kernel) != dtypeOf(earlier) ||
        matrices.columns != shapeOf(earlier).back())
      return false;
    Dim own = matrices.line() * matrices.columns + matrices.column;
    DenseMap<mlir::Operation *, size_t> depths = loopDepthsIn(kernel);
    bool isRead = false;
    auto allows = [&](LoadOp load) {
      mlir::Operation *reader = kernelOf(load);
      if (storageOf(load.getInput()) != earlier || reader->isBeforeInBlock(kernel))
        return mlir::WalkResult::advance();
      isRead = true;
      return mlir::WalkResult(mlir::success(
          reader == kernel &&
          (depths[kernel.getBody().findAncestorOpInRegion(*load)] < shapeOf(kernel).size() ||
           sizes.known().simplify(load.getAddress() - own) == 0)));
    };
    return !kernel->getParentOp()->walk(allows).wasInterrupted() && isRead;
  }

  Buffer findBuffer(GenerateOp kernel) {
    for (Stage &earlier : llvm::drop_end(stages))
      if (canOverwrite(kernel, earlier.kernel))
        return buffers[earlier.kernel];
    return newBuffer(kernel, dtypeOf(kernel));
  }

  Buffer newBuffer(GenerateOp kernel, DType dtype) {
    int64_t bytes = bytesOf(dtype);
    int64_t line = TENON_ALIGNMENT / bytes;
    Dim stride = ceilDiv(shapeOf(kernel).back(), line) * line;
    return {sizes.scratch(min(rows, band) * stride * bytes), stride};
  }

  void emitStage(Stage &stage, Val first, Val end) {
    for (auto &[kernel, buffer] : buffers) {
      mlir::Value tensor = kernel->getResult(0);
      Val before = first * sizes.index(-buffer.stride * bytesOf(dtypeOf(tensor)));
      Dim line = stage.batch * rows + stage.row;
      stage.body().relocate(tensor, code.at(buffer.memory, code.getInt8Ty(), before),
                            stage.row * buffer.stride - line * shapeOf(tensor).back());
    }
    if (stage.gemm) {
      bool isInPlace = buffers.contains(stage.kernel) && dtypeOf(stage.kernel) == DType::F32;
      Buffer sums = isInPlace ? buffers[stage.kernel] : newBuffer(stage.kernel, DType::F32);
      return stage.gemm->emitRows({first, end}, sums.memory, sizes.index(sums.stride));
    }
    // Nothing may be read if the rows are empty.
    Val columns = sizes.index(shapeOf(stage.kernel).back());
    code.loop(first, select(columns > 0, end, first), 1, [&](Val row) {
      stage.body().setSymbol(stage.row, row);
      stage.loops->emitRow();
    });
  }

  Task task;
  Code &code;
  /// For dims that belong to no kernel.
  BodyEmitter sizes;
  /// The rows that go through all the kernels together.
  int64_t band;
  Dim batches;
  Dim rows;
  std::deque<Stage> stages;
  llvm::MapVector<mlir::Operation *, Buffer> buffers;
};

} // namespace

Launch emitGroup(Kernel kernel, EmitContext &context) {
  return Group(cast<GroupOp>(kernel), context).emit();
}

} // namespace tenon::cpu
