#include "cpu/kernels/gemm/OuterProducts.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/partition/InPlaceGemm.h"

namespace tenon::cpu {
namespace {

/// The runs that are read side by side. The CPU prefetches so many by itself, and they fit in one
/// set of L1. On Zen 3, 4 and 16 were slower, and so were prefetch instructions.
constexpr int64_t kBlock = 8;
/// An odd number of lines, so that the rows fall into different sets of the cache.
constexpr int64_t sumStride = mostOuterColumns + panelWidth;

/// Adds to the sums of `height` rows, of which `rows` has the pointers, and `width` columns.
struct Block {
  const WeightInPlace &weight;
  Val rows, height, firstColumn, width, sums;

  void emit() const {
    Code &code = rows.code();
    int64_t mr = code.target().mr, nr = code.target().nr;
    Val zero = code.word(0), whole = width & -nr;
    code.loop(zero, code.word(weight.depth), kBlock, [&](Val start) {
      code.loop(zero, height, mr, [&](Val top) {
        for (int64_t down = 1; down <= mr; ++down)
          code.when(isEqual(atMost(height - top, mr), down), [&] {
            Vals runs = llvm::map_to_vector<4>(llvm::seq(down), [&](int64_t row) {
              Val run = code.load(code.getPtrTy(), code.at(rows, code.getPtrTy(), top + row));
              return code.atFloat(run, start);
            });
            code.loop(zero, whole, nr, [&](Val column) { addTile(runs, top, start, column, nr); });
            if (int64_t rest = weight.columns % nr)
              code.when(whole < width, [&] { addTile(runs, top, start, whole, rest); });
          });
      });
    });
  }

  void addTile(ArrayRef<Val> runs, Val top, Val start, Val column, int64_t count) const {
    Code &code = rows.code();
    int64_t lanes = code.target().nr;
    Vals totals(runs.size(), code.zeros(lanes));
    for (int64_t k : llvm::seq(kBlock)) {
      Val line = code.at(firstColumn, storageType(code, weight.dtype),
                         (start + k) * weight.stepStride + column);
      Val right = loadWidened(line, weight.dtype, lanes, count);
      for (auto [run, total] : llvm::zip_equal(runs, totals))
        total = fma(right, code.load(code.getFloatTy(), code.atFloat(run, code.word(k))), total);
    }
    for (auto [row, total] : llvm::enumerate(totals)) {
      Val place = code.atFloat(sums, (top + row) * sumStride + column);
      code.store(total + code.load(total.type(), place), place);
    }
  }
};

} // namespace

Dim suitsOuterProducts(GenerateOp kernel, const WeightInPlace &weight) {
  return weight.columnStride == 1 && weight.depth % kBlock == 0
             ? mostOuterRows - product(Matrices(kernel).rows.extents)
             : -1;
}

Launch emitOuterProducts(GenerateOp kernel, const WeightInPlace &weight, EmitContext &context) {
  Task task(context, "contraction");
  Code &code = task.code;
  BodyEmitter body(task);
  Matrices matrices(kernel);
  body.spell(matrices.batch, 0);
  Dim row = body.merge(matrices.rows), rows = product(matrices.rows.extents);
  Val runs = code.stackArray(code.getPtrTy(), mostOuterRows);
  Val sums = code.stackArray(code.getFloatTy(), mostOuterRows * sumStride);
  auto forEachRow = [&](function_ref<void(Val number, Val totals)> visit) {
    code.loop(code.word(0), body.index(rows), 1, [&](Val number) {
      body.setSymbol(row, number);
      visit(number, code.atFloat(sums, number * sumStride));
    });
  };

  Partition partition = partitionOuterProducts(weight.columns, weight.depth, context.machine());
  code.loop(task.begin, task.end, 1, [&](Val item) {
    Range<Val> columns = body.rangesOf(partition, item)[0];
    Val first = weight.at(body, code.word(0), columns.begin);
    forEachRow([&](Val number, Val totals) {
      code.store(body.pointerTo(dotOf(kernel).getLeft(), weight.depth),
                 code.at(runs, code.getPtrTy(), number));
      code.loop(code.word(0), code.word(mostOuterColumns), panelWidth, [&](Val column) {
        code.store(code.zeros(panelWidth), code.atFloat(totals, column));
      });
    });
    context.callShared(format("gemm.outer.{0}.{1}x{2}.{3}", weight.dtype, weight.depth,
                              weight.columns, weight.stepStride),
                       {runs, body.index(rows), first, columns.end - columns.begin, sums},
                       [&](Code &, ArrayRef<Val> given) {
                         Block{weight, given[0], given[1], given[2], given[3], given[4]}.emit();
                       });
    forEachRow(
        [&](Val, Val totals) { body.emitEpilogues(kernel, columns.begin, columns.end, totals); });
  });
  return task.finish(partition).onlyIf(rows - 1);
}

} // namespace tenon::cpu
