/// A group's kernels take a few rows at a time all the way, through buffers that stay in the cache.
/// This is softmax, and any attention that has more between its products than flash attention
/// allows. An item is some of the rows of a batch.

#include "cpu/codegen/Conversions.h"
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
  /// A reduction of its rows that runs in the loop of the stage before, as that writes the terms.
  FoldOp early;
  /// Its value for each row of the band.
  Val earlyValues;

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
          relocateBuffers(stage, first);
        for (size_t position : llvm::seq(stages.size()))
          emitStage(position, {first, atMost(first + band, end)});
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
    if (stages.size() > 1)
      stage.early = findEarlyReduction(kernel, stages.end()[-2].kernel);
    if (stage.early)
      stage.earlyValues =
          code.stackArray(storageType(code, dtypeOf(stage.early.getResult(0))), band);
  }

  /// A reduction in `kernel` that reads each row of `before` in order, and needs nothing else that
  /// `kernel` computes. Softmax has two: its maximum and its sum.
  FoldOp findEarlyReduction(GenerateOp kernel, GenerateOp before) {
    Matrices matrices(kernel);
    if (matrices.columns != shapeOf(before).back() ||
        sizes.known().proves(lt(matrices.columns, standardLanes)))
      return {};
    auto isAtHand = [&](mlir::Value value) {
      mlir::Operation *op = value.getDefiningOp();
      return !op || op->getParentOp() != kernel || isa<ConstantOp>(op);
    };
    for (FoldOp fold : kernel.getOps<FoldOp>()) {
      Dim own = matrices.line() * matrices.columns + symbolOf(fold.getBody().getArguments().back());
      auto readsInOrder = [&](LoadOp load) {
        return mlir::WalkResult(
            mlir::success(storageOf(load.getInput()) != before ||
                          sizes.known().simplify(load.getAddress() - own) == 0));
      };
      if (reductionOf(fold) && fold.getExtents().front() == matrices.columns &&
          llvm::all_of(inputsOf(fold), isAtHand) && !fold.walk(readsInOrder).wasInterrupted())
        return fold;
    }
    return {};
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

  void relocateBuffers(Stage &stage, Val first) {
    for (auto &[kernel, buffer] : buffers) {
      mlir::Value tensor = kernel->getResult(0);
      Val before = first * sizes.index(-buffer.stride * bytesOf(dtypeOf(tensor)));
      Dim line = stage.batch * rows + stage.row;
      stage.body().relocate(tensor, code.at(buffer.memory, code.getInt8Ty(), before),
                            stage.row * buffer.stride - line * shapeOf(tensor).back());
    }
  }

  void emitStage(size_t position, Range<Val> own) {
    Stage &stage = stages[position];
    Stage *next = position + 1 < stages.size() ? &stages[position + 1] : nullptr;
    Buffer sums;
    if (stage.gemm) {
      bool isInPlace = buffers.contains(stage.kernel) && dtypeOf(stage.kernel) == DType::F32;
      sums = isInPlace ? buffers[stage.kernel] : newBuffer(stage.kernel, DType::F32);
      stage.gemm->sumRows(own, sums.memory, sizes.index(sums.stride));
    }

    // An epilogue takes whole rows, so it reads a mask in order. Nothing may be read if they are
    // empty.
    Val columns = sizes.index(shapeOf(stage.kernel).back());
    code.loop(own.begin, select(columns > 0, own.end, own.begin), 1, [&](Val row) {
      stage.body().setSymbol(stage.row, row);
      Val rowSums;
      if (stage.gemm)
        rowSums = code.atFloat(sums.memory, (row - own.begin) * sizes.index(sums.stride));
      else
        stage.loops->startRow(stage.early, stage.early ? loadEarly(stage, row - own.begin) : Val());

      if (next && next->early)
        reduceEarly(*next, row, row - own.begin, stage, rowSums);
      else if (stage.gemm)
        stage.body().emitEpilogues(stage.kernel, code.word(0), columns, rowSums);
      else
        stage.loops->finishRow();
    });
  }

  Val loadEarly(Stage &stage, Val place) {
    llvm::Type *type = storageType(code, dtypeOf(stage.early.getResult(0)));
    return fromStorage(code.load(type, code.at(stage.earlyValues, type, place)),
                       dtypeOf(stage.early.getResult(0)));
  }

  /// Emits a row of `before`, and the early reduction of `stage` in the same loop.
  void reduceEarly(Stage &stage, Val row, Val place, Stage &before, Val rowSums) {
    BodyEmitter &body = stage.body();
    body.setSymbol(stage.row, row);
    for (ConstantOp constant : stage.kernel.getOps<ConstantOp>())
      body.emitOp(constant);
    Dim column = symbolOf(before.kernel.getBody().getArguments().back());
    Val value = body.emitVectorReduction(stage.early, [&] {
      before.body().inLanesOf(body, column, [&] {
        before.gemm ? before.body().emitEpilogueInLanes(before.kernel, code.word(0), rowSums)
                    : before.loops->emitElement();
      });
    });
    value = toStorage(value, dtypeOf(stage.early.getResult(0)));
    code.store(value, code.at(stage.earlyValues, value.type(), place));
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
