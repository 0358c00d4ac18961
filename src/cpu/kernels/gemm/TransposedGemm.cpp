#include "cpu/kernels/gemm/TransposedGemm.h"

#include "cpu/codegen/Transposes.h"
#include "cpu/kernels/gemm/DotProducts.h"
#include "cpu/kernels/gemm/Macrokernel.h"
#include "cpu/kernels/gemm/PackPanels.h"
#include "cpu/partition/InPlaceGemm.h"

namespace tenon::cpu {
namespace {

/// One of two tasks. The first packs the rows, and the second multiplies.
class TransposedStep {
public:
  TransposedStep(GenerateOp kernel, const WeightInPlace &weight, EmitContext &context,
                 StringRef name)
      : task(context, name), code(task.code), target(context.target), body(task), kernel(kernel),
        dot(dotOf(kernel)), matrices(kernel), row(body.merge(matrices.rows)),
        rows(product(matrices.rows.extents)), k(weight.step), depth(dot.getExtents().back()),
        packedRows(body.resolve(packedRowsOf(rows))), weight(weight),
        panelStride(ceilDiv(depth, panelWidth) * panelWidth * panelWidth) {
    task.sharesScratch = true;
    body.spell(matrices.batch, 0);
    packed = body.scratch(ceilDiv(packedRows, panelWidth) * panelStride * sizeof(float));
  }

  Launch emitPacking() {
    Partition partition = partitionRowPacking(packedRows, depth);
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = body.rangesOf(partition, item);
      packPanels(body, dot.getLeft().load, {k, depth, own[1].begin, own[1].end},
                 {row, rows, own[0].begin, own[0].end}, panelAt(own[0].begin, own[1].begin),
                 body.index(panelStride));
    });
    return task.finish(partition);
  }

  Launch emitBlocks() {
    Partition partition =
        partitionTransposedGemm(rows, matrices.columns, depth, task.context.machine());
    sums = code.stackArray(code.getFloatTy(), mostTransposedRows * transposedBlockColumns);
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = body.rangesOf(partition, item);
      Range<Val> blockRows = own[0], columns = own[1];
      body.setSymbol(k, code.word(0));
      Val middle = atLeast(atMost(body.index(packedRows), blockRows.end), blockRows.begin);
      if (packedRows != 0)
        code.when(middle > blockRows.begin,
                  [&] { sumTransposed({blockRows.begin, middle}, columns); });
      if (packedRows != rows)
        code.when(middle < blockRows.end, [&] {
          sumDots({middle, blockRows.end}, columns, sumsOf(middle - blockRows.begin));
        });
      code.loop(blockRows.begin, blockRows.end, 1, [&](Val position) {
        body.setSymbol(row, position);
        body.emitEpilogues(kernel, columns.begin, columns.end, sumsOf(position - blockRows.begin));
      });
    });
    return task.finish(partition);
  }

private:
  Val panelAt(Val firstRow, Val step) {
    return code.atFloat(packed, quotient(firstRow, panelWidth) * body.index(panelStride) +
                                    step * panelWidth);
  }

  Val sumsOf(Val blockRow) { return code.atFloat(sums, blockRow * transposedBlockColumns); }

  Val weightAt(Val column, Val step) { return weight.at(body, step, column); }

  /// Some steps of a column as f32. Halves are widened into `buffer`.
  Val floatsOf(Val column, Range<Val> steps, Val buffer) {
    if (weight.dtype == DType::F32)
      return weightAt(column, steps.begin);
    body.setSymbol(matrices.column, column);
    body.vectorLoop(k, steps.begin, steps.end, depth, panelWidth, {}, [&](Val step, ArrayRef<Val>) {
      body.emitOp(dot.getRight());
      code.store(body.valueOf(dot.getRight()), code.atFloat(buffer, step - steps.begin));
      return Vals();
    });
    body.setSymbol(k, code.word(0));
    return buffer;
  }

  void sumDots(Range<Val> blockRows, Range<Val> columns, Val totals) {
    Val runs = code.stackArray(code.getPtrTy(), panelWidth);
    code.loop(blockRows.begin, blockRows.end, 1, [&](Val position) {
      body.setSymbol(row, position);
      code.store(body.pointerTo(dot.getLeft(), depth.offset()),
                 code.at(runs, code.getPtrTy(), position - blockRows.begin));
    });
    emitDotProducts(task.context,
                    {runs, blockRows.end - blockRows.begin, weightAt(columns.begin, code.word(0)),
                     code.word(weight.columnStride), columns.end - columns.begin, totals,
                     code.word(transposedBlockColumns)},
                    depth.offset(), weight.dtype);
  }

  void sumTransposed(Range<Val> blockRows, Range<Val> columns) {
    Val transposed =
        code.stackArray(code.getFloatTy(), transposedBlockColumns * mostTransposedRows);
    Val runs = code.stackArray(code.getPtrTy(), target.mr);
    Val zero = code.word(0), height = blockRows.end - blockRows.begin;
    int64_t kBlock =
        Split::ofReduction(depth, mostBlockDepth(target.caches), panelWidth).unit.offset();
    Val widened = code.stackArray(code.getFloatTy(), target.mr * kBlock);
    code.loop(zero, body.index(depth), kBlock, [&](Val start) {
      Val end = atMost(start + kBlock, depth.offset());
      Val afterBlock =
          select(end < depth.offset(), weightAt(columns.begin, end), weightAt(columns.end, zero));
      code.loop(columns.begin, columns.end, target.mr, [&](Val first) {
        // Past the last column, that one is repeated.
        code.loop(zero, code.word(target.mr), 1, [&](Val offset) {
          code.store(floatsOf(atMost(first + offset, columns.end - 1), {start, end},
                              code.atFloat(widened, offset * kBlock)),
                     code.at(runs, code.getPtrTy(), offset));
        });
        Val next = first + target.mr;
        emitStrip({.rows = runs,
                   .depth = end - start,
                   .panels = panelAt(blockRows.begin, start),
                   .sums = code.atFloat(transposed, (first - columns.begin) * mostTransposedRows),
                   .continues = start > 0,
                   .width = height},
                  select(next < columns.end, weightAt(next, start), afterBlock));
      });
    });

    code.loop(zero, height, panelWidth, [&](Val top) {
      code.loop(zero, columns.end - columns.begin, panelWidth, [&](Val left) {
        Vals square = llvm::map_to_vector<4>(llvm::seq(panelWidth), [&](int64_t offset) {
          Val place = code.atFloat(transposed, (left + offset) * mostTransposedRows + top);
          return code.load(code.zeros(panelWidth).type(), place);
        });
        for (auto [offset, values] : llvm::enumerate(transposeSquare(square)))
          code.store(values, code.atFloat(sumsOf(top + offset), left));
      });
    });
  }

  /// Multiplies MR runs of the weight by some panels, and prefetches the runs from `upcoming` on.
  void emitStrip(const Strip &strip, Val upcoming) {
    const Microkernel &microkernel = chooseMicrokernel(dot.getSpec(), target);
    int64_t tilePanels = target.nr / panelWidth;
    Val panels = ceilQuotient(strip.width, panelWidth), calls = ceilQuotient(panels, tilePanels);
    // With calls enough, each prefetches one run, and otherwise a part of them all.
    Val areFew = calls < target.mr, bytes = code.word(bytesOf(weight.dtype));
    Val runBytes = bytes * weight.columnStride,
        step = select(areFew, ceilQuotient(bytes, calls), bytes);
    code.loop(code.word(0), calls, 1, [&](Val call) {
      Val first = call * tilePanels, chosen;
      for (int64_t across = tilePanels; across > 0; --across) {
        auto functionOf = [&](int64_t fetchedRuns) {
          TileShape shape{target.mr, across, fetchedRuns};
          if (microkernel.unrolls)
            shape.turnSteps = turnStepsOf({target.mr, tilePanels, fetchedRuns}, target);
          return code.val(microkernelFunction(task.context, microkernel, shape));
        };
        Val function = select(areFew, functionOf(target.mr), functionOf(1));
        chosen = chosen ? select(isEqual(panels - first, across), function, chosen) : function;
      }
      Val fetched =
          code.at(upcoming, code.getInt8Ty(), call * select(areFew, step * strip.depth, runBytes));
      code.CreateCall(microkernelType(code.getContext()), chosen,
                      {strip.rows, code.word(1), strip.depth,
                       code.atFloat(strip.panels, first * body.index(panelStride)),
                       body.index(panelStride), code.atFloat(strip.sums, first * panelWidth),
                       code.word(mostTransposedRows), strip.continues, fetched, step, runBytes});
    });
  }

  Task task;
  Code &code;
  const Target &target;
  BodyEmitter body;
  GenerateOp kernel;
  DotOp dot;
  Matrices matrices;
  // Each index, and its extent.
  Dim row, rows;
  Dim k, depth;
  /// The first so many rows are packed, and the others take dot products.
  Dim packedRows;
  WeightInPlace weight;
  Dim panelStride;
  Val packed;
  /// Those of a block, row by row.
  Val sums;
};

} // namespace

Launches emitTransposedGemm(GenerateOp kernel, const WeightInPlace &weight, EmitContext &context) {
  Launch blocks = TransposedStep(kernel, weight, context, "contraction").emitBlocks();
  if (context.facts.proves(le(packedRowsOf(product(Matrices(kernel).rows.extents)), 0)))
    return {blocks};
  return {TransposedStep(kernel, weight, context, "packing").emitPacking(), blocks};
}

} // namespace tenon::cpu
