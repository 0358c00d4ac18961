/// A group's kernels take a few rows at a time all the way, through buffers that stay in the cache.
/// They are the kernels that fusion made, so attention keeps its masks, biases and NaNs whatever
/// they are. An item is some of the rows of a batch.

#include "cpu/kernels/CancellationPoints.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/gemm/GemmEmitter.h"
#include "cpu/kernels/loops/LoopNest.h"
#include "fusion/Ownership.h"
#include "tenon/abi.h"

#include "llvm/ADT/MapVector.h"

#include <deque>

namespace tenon::cpu {
namespace {

/// Two tiles use each panel while it is in L1. With more, the scores of 1,500 keys push those keys
/// and their values out of 1 MB of L2.
constexpr int64_t bandStrips = 2;
/// Reading the keys and values costs as much as this many rows do.
constexpr int64_t fewestRowsOfWork = 24;
/// Each item copies the right operands of its batch, so batches are cut only to keep threads busy.
constexpr int64_t itemsForThread = 3;
/// The least work for a thread to take, in elements of a kernel: a few microseconds.
constexpr int64_t taskElements = 1 << 12;

/// A few rows of a kernel's result.
struct Buffer {
  Val memory;
  /// Between rows, in elements.
  Dim stride;
};

/// One of a group's kernels. It has a product or a loop nest.
struct Stage {
  GenerateOp kernel;
  std::optional<Product> product;
  std::optional<LoopNest> loops;
  Dim batch;
  Dim row;

  BodyEmitter &body() { return product ? product->body : loops->body; }
};

class Group {
public:
  Group(GroupOp group, EmitContext &context)
      : task(context, "group"), code(task.code), sizes(task),
        bandRows(bandStrips * context.target.tileRows) {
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
    Dim bands = ceilDiv(rows, bandRows);
    auto products = llvm::count_if(stages, [](Stage &stage) { return stage.product.has_value(); });
    bool hasProducts = products > 0;
    Dim wanted = ceilDiv(itemsForThread * (task.context.threads - 1) + 1, max(batches, 1));
    Dim parts = hasProducts ? min(wanted, bands) : min(rows, max(wanted, bands));
    int64_t unit = hasProducts ? task.context.target.tileRows : 1;

    // Scores far below the largest, such as masked ones, would give subnormal weights to the
    // second product.
    if (products > 1)
      task.flushSubnormals();
    code.loop(task.begin, task.end, 1, [&](Val item) {
      Vals digits = digitsOf(item, {code.word(0), sizes.index(parts)});
      auto [begin, end] = evenPart(sizes.index(rows), unit, sizes.index(parts), digits[1]);
      for (Stage &stage : stages)
        stage.product ? stage.product->startBatch(digits[0])
                      : stage.body().setSymbol(stage.batch, digits[0]);
      code.loop(begin, end, bandRows, [&](Val first) {
        leaveIfStopped(task);
        for (Stage &stage : stages)
          emitStage(stage, first, atMost(first + bandRows, end));
      });
    });
    Dim elements = max(floorDiv(rows, max(parts, 1)), hasProducts ? fewestRowsOfWork : 1) *
                   shapeOf(stages.front().kernel).back();
    return task.finish(batches * parts, ceilDiv(taskElements, max(elements, 1)));
  }

private:
  void addStage(GenerateOp kernel) {
    Stage &stage = stages.emplace_back(kernel);
    if (dotOf(kernel)) {
      stage.product.emplace(kernel, task);
      stage.batch = stage.product->batch;
      stage.row = stage.product->row;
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
    return {sizes.scratch(min(rows, bandRows) * stride * bytes), stride};
  }

  void emitStage(Stage &stage, Val first, Val end) {
    for (auto &[kernel, buffer] : buffers) {
      mlir::Value tensor = kernel->getResult(0);
      Val before = first * sizes.index(-buffer.stride * bytesOf(dtypeOf(tensor)));
      Dim line = stage.batch * rows + stage.row;
      stage.body().relocate(tensor, code.at(buffer.memory, code.getInt8Ty(), before),
                            stage.row * buffer.stride - line * shapeOf(tensor).back());
    }
    if (stage.product) {
      bool isInPlace = buffers.contains(stage.kernel) && dtypeOf(stage.kernel) == DType::F32;
      Buffer sums = isInPlace ? buffers[stage.kernel] : newBuffer(stage.kernel, DType::F32);
      return stage.product->emitRows(first, end, sums.memory, sizes.index(sums.stride));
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
  int64_t bandRows;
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
