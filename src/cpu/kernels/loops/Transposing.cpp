#include "cpu/kernels/loops/Transposing.h"

#include "core/builder/Builder.h"
#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Transposes.h"
#include "cpu/kernels/BodyEmitter.h"
#include "cpu/partition/Rows.h"

namespace tenon::cpu {

/// With less, most of a square is empty.
static constexpr int64_t shortestSide = 6;

std::optional<size_t> findRunAxis(GenerateOp kernel, const Facts &facts) {
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  ArrayRef<Dim> shape = shapeOf(kernel);
  // A loop that runs once for many elements would be repeated.
  auto isRepeated = [&](auto placed) {
    return hasLoop(placed.first) && placed.second < shape.size();
  };
  if (shape.size() < 2 || facts.proves(lt(shape.back(), shortestSide)) ||
      !hasStridedLoad(kernel, indices.back(), facts) ||
      llvm::any_of(loopDepthsIn(kernel), isRepeated))
    return std::nullopt;
  for (size_t axis : llvm::reverse(llvm::seq(shape.size() - 1))) {
    auto findRun = [&](LoadOp load) {
      Dim address = facts.simplify(load.getAddress());
      return mlir::WalkResult(mlir::failure(address.mentions(indices[axis]) &&
                                            !isDense(address, indices.back(), facts)));
    };
    if (!facts.proves(lt(shape[axis], shortestSide)) &&
        !hasStridedLoad(kernel, indices[axis], facts) && kernel.walk(findRun).wasInterrupted())
      return axis;
  }
  return std::nullopt;
}

Launch emitTransposing(GenerateOp kernel, size_t runAxis, Task &task) {
  Code &code = task.code;
  BodyEmitter reader(task), writer(task);
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  ArrayRef<Dim> shape = shapeOf(kernel);
  DType dtype = dtypeOf(kernel);
  // Booleans wait as bytes, and halves as floats.
  DType held = isHalf(dtype) ? DType::F32 : dtype;
  auto *line = llvm::FixedVectorType::get(storageType(code, held), standardLanes);
  Val square = code.stackArray(line, standardLanes);

  auto forEachVector = [&](BodyEmitter &body, size_t axis, Range<Val> range,
                           function_ref<void(Range<Val>)> visit) {
    body.vectorLoop(indices[axis], range.begin, range.end, shape[axis], standardLanes, {},
                    [&](Val start, ArrayRef<Val>) {
                      visit({start, atMost(start + standardLanes, range.end)});
                      return Vals();
                    });
  };
  auto readColumn = [&](Val column) {
    reader.setSymbol(indices.back(), column);
    for (mlir::Operation &op : kernel.getBody().front().without_terminator())
      reader.emitOp(&op);
    return toStorage(reader.valueOf(yieldedBy(kernel.getBody())[0]), held);
  };
  auto emitSquare = [&](Range<Val> rows, Range<Val> columns) {
    for (auto [row, values] : llvm::enumerate(
             transposeSquare(collectRows(columns.begin, columns.end, line, readColumn))))
      code.store(values, code.at(square, line, code.word(static_cast<int64_t>(row))));
    forEachVector(writer, shape.size() - 1, columns, [&](Range<Val>) {
      code.loop(rows.begin, rows.end, 1, [&](Val row) {
        writer.setSymbol(indices[runAxis], row);
        writer.store(fromStorage(code.load(line, code.at(square, line, row - rows.begin)), held),
                     kernel, linearize(indices, shape));
      });
    });
  };

  Partition partition = partitionTransposing(
      shape, runAxis, loopPieceLength(task.context.cost.instructions(kernel), standardLanes));
  code.loop(task.begin, task.end, 1, [&](Val item) {
    auto own = reader.rangesOf(partition, item);
    for (auto [index, range] : llvm::zip_equal(indices, own))
      for (BodyEmitter *body : {&reader, &writer})
        body->setSymbol(index, range.begin);
    code.loop(own.back().begin, own.back().end, standardLanes, [&](Val column) {
      forEachVector(reader, runAxis, own[runAxis], [&](Range<Val> rows) {
        emitSquare(rows, {column, atMost(column + standardLanes, own.back().end)});
      });
    });
  });
  return task.finish(partition);
}

} // namespace tenon::cpu
