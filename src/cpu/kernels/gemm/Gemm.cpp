/// Matrix products and convolutions are one kernel. An item is a block of rows and columns.

#include "cpu/kernels/CancellationPoints.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/gemm/GemmEmitter.h"

namespace tenon::cpu {
namespace {

/// The least work for a thread to take, in multiplications: a few microseconds.
constexpr int64_t taskProducts = 1 << 17;
/// With this many items for each thread, one left over hardly matters.
constexpr int64_t plentyOfItems = 6;
/// A lower block would spend its time fetching weights.
constexpr int64_t fewestBlockRows = 18;
/// With this many rows, a thread can read all of a right operand that stays in the shared cache. It
/// then keeps to the rows that it has written itself, and waits for no other core's. On Zen 3,
/// starting from 24 rows gained nothing.
constexpr int64_t fewestOwnRows = 72;
/// Of such an operand: 8 MB, a quarter of the cache that the cores of Zen 3 share.
constexpr int64_t mostCachedWords = 1 << 21;

class Contraction {
public:
  Contraction(GenerateOp kernel, EmitContext &context)
      : task(context, "contraction"), code(task.code), product(kernel, task), body(product.body),
        columnBlocks(ceilDiv(product.matrices.columns, product.itemWidth())),
        rowBlocks(ceilDiv(product.rows, product.mostBlockRows())) {
    Dim threads = context.threads;
    ownsRows = min(product.rows - threads * fewestOwnRows,
                   mostCachedWords - product.matrices.columns * product.terms());
    // A thread that is alone, or that has whole batches, has its own rows already.
    ownsRows = min(ownsRows, mod(product.batches, threads) - 1);
    rowBlocks = select(ownsRows, ceilDiv(rowBlocks, threads) * threads, rowBlocks);
    // Where a few items do not share out evenly, there are more and lower blocks.
    Dim items = max(product.batches * rowBlocks * columnBlocks, 1);
    Dim isUneven = min(mod(items, threads), plentyOfItems * threads - items) - 1;
    Dim more =
        min(rowBlocks * max(ceilDiv(threads, items), 2), floorDiv(product.rows, fewestBlockRows));
    rowBlocks = select(isUneven, max(more, rowBlocks), rowBlocks);
  }

  Launch emit() {
    down = body.index(rowBlocks);
    code.loop(task.begin, task.end, 1, [&](Val item) {
      Block block = locate(item);
      Block next = locate(item + 1);
      product.startBatch(block.batch);
      product.emitBlock(block.firstRow, block.endRow, block.firstColumn,
                        product.panelsOf(next.batch, next.firstColumn));
    });
    // Fewer rows than a tile's take no less time: they wait for the right operand.
    Dim products = clamp(product.rows, task.context.target.tileRows, product.mostBlockRows()) *
                   product.itemWidth() * product.terms();
    return task.finish(product.batches * rowBlocks * columnBlocks,
                       ceilDiv(taskProducts, max(products, 1)));
  }

private:
  struct Block {
    Val batch;
    Val firstRow;
    Val endRow;
    Val firstColumn;
  };

  Block locate(Val item) {
    // Neighbouring items go to one thread. They share the larger operand, which is then read once.
    Val rows = body.index(product.rows);
    Val across = body.index(columnBlocks);
    // With one block across, either order is the same, and a fixed one makes its columns constants.
    Val rowsLead = isEqual(across, 1) | (rows > body.index(product.matrices.columns)) |
                   (body.index(ownsRows) >= 0);
    Vals digits = digitsOf(
        item, {code.word(0), select(rowsLead, down, across), select(rowsLead, across, down)});
    auto [first, end] =
        evenPart(rows, task.context.target.tileRows, down, select(rowsLead, digits[1], digits[2]));
    return {digits[0], first, end,
            select(rowsLead, digits[2], digits[1]) * body.index(product.itemWidth())};
  }

  Task task;
  Code &code;
  Product product;
  BodyEmitter &body;
  Dim columnBlocks;
  Dim rowBlocks;
  /// Not negative where the threads share out the rows, whatever the columns are.
  Dim ownsRows;
  /// The value of `rowBlocks`.
  Val down;
};

/// An item rounds its rows once, and so takes as many columns as the threads allow.
Launch emitInt16Contraction(GenerateOp kernel, EmitContext &context) {
  Task task(context, "contraction");
  Code &code = task.code;
  Product product(kernel, task);
  BodyEmitter &body = product.body;
  int64_t width = product.itemWidth().offset();
  Dim columnBlocks = ceilDiv(product.matrices.columns, width);
  Dim threads = ceilDiv(context.threads, max(product.batches, 1));
  Dim needed = ceilDiv(product.rows, product.mostBlockRows());
  Dim isUneven = min(min(mod(columnBlocks, threads) - 1, product.rows - threads * fewestBlockRows),
                     plentyOfItems * threads - columnBlocks);
  Dim sharesRows = max(product.rows - threads * fewestOwnRows, isUneven);
  Dim rowBlocks = select(sharesRows, ceilDiv(needed, threads) * threads, needed);
  Dim shares = min(ceilDiv(threads, max(rowBlocks, 1)), columnBlocks);

  code.loop(task.begin, task.end, 1, [&](Val item) {
    Vals digits = digitsOf(item, {code.word(0), body.index(rowBlocks), body.index(shares)});
    auto [top, bottom] = evenPart(body.index(product.rows), context.target.tileRows,
                                  body.index(rowBlocks), digits[1]);
    auto [begin, end] =
        evenPart(body.index(product.matrices.columns), width, body.index(shares), digits[2]);
    product.startBatch(digits[0]);
    product.roundRows(top, bottom);
    code.loop(begin, end, width, [&](Val column) {
      leaveIfStopped(task);
      Val next = select(column + width < end, column + width, begin);
      product.emitBlock(top, bottom, column, product.panelsOf(digits[0], next));
    });
  });
  Dim products = clamp(product.rows, context.target.tileRows, product.mostBlockRows()) *
                 floorDiv(product.matrices.columns, shares) * product.terms();
  return task.finish(product.batches * rowBlocks * shares, ceilDiv(taskProducts, max(products, 1)));
}

} // namespace

Launch emitGemm(Kernel op, EmitContext &context) {
  auto kernel = cast<GenerateOp>(op);
  if (multipliesInt16(dotOf(kernel), context.target))
    return emitInt16Contraction(kernel, context);
  return Contraction(kernel, context).emit();
}

} // namespace tenon::cpu
