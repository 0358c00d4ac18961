/// Matrix products and convolutions are one kernel. The result is a matrix for each batch: its
/// columns are the last axis, its batch is the axes that the right operand depends on, and its
/// rows are all others. An item is a block of rows and columns. The left operand is read in place,
/// through a pointer for each row and tap, so strides, padding and a dynamic row count cost
/// nothing.

#include "core/builder/Builder.h"
#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/Panels.h"
#include "cpu/kernels/Tile.h"
#include "cpu/passes/Body.h"
#include "cpu/passes/Passes.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

/// A block's sums take 36 KB, and its weights are used by up to 24 tiles.
constexpr int64_t mostBlockRows = 144;
/// The weights of one pass (144 KB), the next pass's and the block's rows fit in 512 KB of L2.
constexpr int64_t mostPassDepth = 576;
/// A right operand that is not packed yet is copied to the stack for each pass, and stays in L1.
constexpr int64_t mostCopiedDepth = 96;
constexpr int64_t mostPassTaps = 64;
constexpr int64_t blockPanels = blockColumns / panelWidth;
/// The least work for a thread to take, in multiplications: a few microseconds.
constexpr int64_t taskProducts = 1 << 17;

struct AxisGroup {
  Dims indices;
  Dims extents;
};

/// Where an item lies.
struct Block {
  Val batch;
  Val firstRow;
  Val endRow;
  Val firstColumn;
  Val endColumn;
  Val panels;
};

/// A stretch of the sum, which all the tiles of a block take before the next.
struct Pass {
  Val firstTap;
  Val start;
  Val depth;
  /// Its place in a panel, in floats.
  Val offset;
};

class Contraction {
public:
  Contraction(GenerateOp kernel, Workshop &workshop)
      : task(workshop, "contraction"), code(task.code), body(task), target(workshop.target),
        kernel(kernel), dot(dotOf(kernel)),
        right(yieldedBy(dot.getBody())[1].getDefiningOp<LoadOp>()) {
    Dims indices = symbolsIn(kernel.getBody().getArguments());
    Dims inner = symbolsIn(dot.getBody().getArguments());
    resultAddress = linearize(indices, shapeOf(kernel));
    column = indices.pop_back_val();
    columns = shapeOf(kernel).back();
    Substitution origin = {{column, 0}};
    for (Dim symbol : inner)
      origin[symbol] = 0;
    panelsAddress = substitute(right.getAddress(), origin);

    AxisGroup batchAxes;
    AxisGroup rowAxes;
    for (auto [index, extent] : llvm::zip(indices, shapeOf(kernel))) {
      AxisGroup &group = right.getAddress().mentions(index) ? batchAxes : rowAxes;
      group.indices.push_back(index);
      group.extents.push_back(extent);
    }
    batch = body.mergeIndices(batchAxes.indices, batchAxes.extents);
    batches = product(batchAxes.extents);
    row = body.mergeIndices(rowAxes.indices, rowAxes.extents);
    rows = product(rowAxes.extents);

    k = inner.pop_back_val();
    depth = dot.getExtents().back();
    tap = body.mergeIndices(inner, dot.getExtents().drop_back());
    taps = product(dot.getExtents().drop_back()).offset();
    for (int64_t count = 2; count <= std::min(taps, mostPassTaps); ++count)
      if (taps % count == 0 && workshop.facts.proves(le(depth * count, mostPassDepth)))
        passTaps = count;
  }

  Launch emit() {
    sums = code.stackArray(code.getFloatTy(), mostBlockRows * blockColumns);
    pointers = code.stackArray(code.getPtrTy(), passTaps * target.tileRows);
    if (!dot.getPacked())
      copies = code.stackArray(code.getFloatTy(), mostCopiedDepth * blockColumns);
    code.loop(task.begin, task.end, 1,
              [&](Val item) { emitBlock(locate(item), locate(item + 1)); });

    Dim products = min(rows, mostBlockRows) * blockColumns * depth * taps;
    return task.finish(batches * rowBlocks() * columnBlocks(),
                       ceilDiv(taskProducts, max(products, 1)));
  }

private:
  Dim rowBlocks() const { return ceilDiv(rows, mostBlockRows); }
  Dim columnBlocks() const { return ceilDiv(columns, blockColumns); }
  Dim slices() const { return max(ceilDiv(depth, copies ? mostCopiedDepth : mostPassDepth), 1); }
  Dim passes() const { return slices() * (taps / passTaps); }
  Val floatAt(Val pointer, Val offset) { return code.at(pointer, code.getFloatTy(), offset); }
  Val panelStride() {
    return body.index((copies ? Dim(mostCopiedDepth) : depth * taps) * panelWidth);
  }

  Block locate(Val item) {
    // Neighbouring items go to one thread. They share the larger operand, which is then read once.
    Val down = body.index(rowBlocks());
    Val across = body.index(columnBlocks());
    Val rowsLead = body.index(rows) > body.index(columns);
    Vals digits = digitsOf(
        item, {code.word(0), select(rowsLead, down, across), select(rowsLead, across, down)});

    // Blocks are of about equal height, in whole tiles.
    Val height =
        ceilQuotient(ceilQuotient(body.index(rows), down), target.tileRows) * target.tileRows;
    Val firstRow = select(rowsLead, digits[1], digits[2]) * height;
    Val firstColumn = select(rowsLead, digits[2], digits[1]) * blockColumns;
    body.setSymbol(batch, digits[0]);
    Val panels = body.pointerTo(right.getInput(), panelsAddress);
    return {digits[0],
            firstRow,
            atMost(firstRow + height, body.index(rows)),
            firstColumn,
            atMost(firstColumn + blockColumns, body.index(columns)),
            copies ? copies : floatAt(panels, quotient(firstColumn, panelWidth) * panelStride())};
  }

  Pass locatePass(Val number) {
    Val whole = body.index(depth);
    Val length = ceilQuotient(whole, body.index(slices() * panelWidth)) * panelWidth;
    Vals digits = digitsOf(number, {code.word(0), body.index(slices())});
    Val firstTap = digits[0] * passTaps;
    Val start = digits[1] * length;
    return {firstTap, start, atMost(length, whole - start),
            copies ? code.word(0) : (firstTap * whole + start) * panelWidth};
  }

  void emitBlock(const Block &block, const Block &next) {
    body.setSymbol(batch, block.batch);
    Val count = body.index(passes());
    code.loop(code.word(0), count, 1, [&](Val number) {
      Pass pass = locatePass(number);
      Val isLast = isEqual(number + 1, count);
      Val upcoming =
          select(isLast, next.panels, floatAt(block.panels, locatePass(number + 1).offset));
      if (copies)
        copyToPanels(body, right, {k, depth, pass.start, pass.start + pass.depth},
                     {column, columns, block.firstColumn, block.endColumn}, copies, panelStride());
      code.loop(block.firstRow, block.endRow, target.tileRows, [&](Val firstRow) {
        Val endRow = atMost(firstRow + target.tileRows, block.endRow);
        // With one pass, every tile can use the same few cache lines.
        Val tileSums = floatAt(sums, select(count > 1, firstRow - block.firstRow, code.word(0)) *
                                         blockColumns);
        emitPointers(firstRow, endRow, pass);
        emitTiles(block, firstRow, endRow - firstRow, pass, tileSums, number > 0, upcoming);
        code.when(isLast, [&] { emitEpilogue(block, firstRow, endRow, tileSums); });
      });
    });
  }

  void emitPointers(Val firstRow, Val endRow, const Pass &pass) {
    body.setSymbol(k, pass.start);
    code.loop(firstRow, endRow, 1, [&](Val position) {
      body.setSymbol(row, position);
      code.loop(code.word(0), code.word(passTaps), 1, [&](Val offset) {
        body.setSymbol(tap, pass.firstTap + offset);
        Val run = emitAddressOf(yieldedBy(dot.getBody())[0]);
        code.store(run, code.at(pointers, code.getPtrTy(),
                                offset * target.tileRows + (position - firstRow)));
      });
    });
  }

  /// Where the run that starts with `element` lies. It is a load, the constant 0, or a choice.
  Val emitAddressOf(mlir::Value element) {
    if (auto load = element.getDefiningOp<LoadOp>())
      return body.pointerTo(load.getInput(), load.getAddress());
    if (auto choice = element.getDefiningOp<IfOp>()) {
      body.emitOp(choice.getCondition().getDefiningOp());
      Val inside = emitAddressOf(yieldedBy(choice.getThen())[0]);
      return select(body.valueOf(choice.getCondition()), inside,
                    emitAddressOf(yieldedBy(choice.getOtherwise())[0]));
    }
    auto *type = llvm::ArrayType::get(code.getFloatTy(), mostPassDepth);
    return code.val(code.module().getOrInsertGlobal("zeros", type, [&] {
      return new llvm::GlobalVariable(code.module(), type, /*isConstant=*/true,
                                      llvm::GlobalValue::PrivateLinkage,
                                      llvm::Constant::getNullValue(type), "zeros");
    }));
  }

  void emitTiles(const Block &block, Val firstRow, Val height, const Pass &pass, Val tileSums,
                 Val continues, Val upcoming) {
    // Each call fetches its share of the weights of the next pass, which hides the wait for memory.
    int64_t callsInRow = blockPanels / target.tilePanels;
    Val calls = ceilQuotient(block.endRow - block.firstRow, target.tileRows) * callsInRow;
    Val step = ceilQuotient(code.word(panelWidth * sizeof(float)),
                            atLeast(quotient(calls, blockPanels), 1));

    Val count = ceilQuotient(block.endColumn - block.firstColumn, panelWidth);
    code.loop(code.word(0), count, target.tilePanels, [&](Val panel) {
      Val call = quotient(firstRow - block.firstRow, target.tileRows) * callsInRow +
                 quotient(panel, target.tilePanels);
      Vals share = digitsOf(call, {code.word(0), code.word(blockPanels)});
      Val prefetch = code.at(floatAt(upcoming, share[1] * panelStride()), code.getInt8Ty(),
                             share[0] * step * pass.depth * passTaps);
      callTile(chooseTile(height, atMost(count - panel, target.tilePanels)),
               {pointers, code.word(passTaps), pass.depth,
                floatAt(block.panels, panel * panelStride() + pass.offset), panelStride(),
                floatAt(tileSums, panel * panelWidth), continues, prefetch, step});
    });
  }

  /// The sizes of the parts of `total`, when all but the last have the size `whole`.
  static Sizes partSizes(Dim total, int64_t whole) {
    std::optional<int64_t> known = total.constant();
    Sizes sizes;
    for (int64_t size = whole; size > 0; --size)
      if (!known || (size == whole ? *known >= whole || *known <= 0 : *known % whole == size))
        sizes.push_back(size);
    return sizes;
  }

  Val chooseTile(Val height, Val panels) {
    Val chosen;
    for (int64_t down : partSizes(rows, target.tileRows))
      for (int64_t across : partSizes(ceilDiv(columns, panelWidth), target.tilePanels)) {
        Val function = code.val(tileFunction(task.workshop, down, across));
        chosen = chosen ? select(isEqual(height, down) & isEqual(panels, across), function, chosen)
                        : function;
      }
    return chosen;
  }

  void emitEpilogue(const Block &block, Val firstRow, Val endRow, Val tileSums) {
    llvm::Type *vector = llvm::FixedVectorType::get(code.getFloatTy(), panelWidth);
    code.loop(firstRow, endRow, 1, [&](Val position) {
      body.setSymbol(row, position);
      Val rowSums = floatAt(tileSums, (position - firstRow) * blockColumns - block.firstColumn);
      body.vectorLoop(column, block.firstColumn, block.endColumn, columns, panelWidth, {},
                      [&](Val start, ArrayRef<Val>) {
                        body.setValue(dot, code.load(vector, floatAt(rowSums, start)));
                        for (mlir::Operation &op : kernel.getBody().front().without_terminator())
                          if (&op != dot)
                            body.emitOp(&op);
                        body.store(body.valueOf(yieldedBy(kernel.getBody())[0]), kernel,
                                   resultAddress);
                        return Vals();
                      });
    });
  }

  Task task;
  Code &code;
  BodyEmitter body;
  const Target &target;
  GenerateOp kernel;
  DotOp dot;
  LoadOp right;

  // Each index, and its extent. A tap is all the dot's indices but the last, `k`.
  Dim batch, batches;
  Dim row, rows;
  Dim column, columns;
  Dim k, depth;
  Dim tap;
  int64_t taps;
  int64_t passTaps = 1;

  Dim resultAddress;
  /// Where the panels of a batch start.
  Dim panelsAddress;
  Val sums;
  Val pointers;
  /// The panels of one pass, where the right operand is not packed.
  Val copies;
};

} // namespace

Launch emitContraction(GenerateOp kernel, Workshop &workshop) {
  return Contraction(kernel, workshop).emit();
}

} // namespace tenon::cpu
