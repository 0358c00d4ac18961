/// A 3 x 3 convolution as one matrix product for each point of a transformed tile. An item is a
/// block of tiles and some of the filters; all three steps pass through its thread's cache. A tile
/// with a NaN, an infinity or an outlier is computed directly, so that this stays in its windows.

#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/convolution/WinogradTransforms.h"
#include "cpu/kernels/gemm/Int16Gemm.h"
#include "cpu/kernels/gemm/Microkernel.h"
#include "interpreter/Interpreter.h"
#include "transforms/Traversal.h"

namespace tenon::cpu {
namespace {

/// A block reads all the weights. Up to this size they stay near, and a block can be small enough
/// for its points to stay in L2; more of them come from memory, and need more tiles to pay for
/// that.
constexpr int64_t nearWeightBytes = 1 << 20;
constexpr int64_t stripsForNearWeights = 4;
constexpr int64_t stripsForFarWeights = 9;

class Winograd {
public:
  Winograd(GenerateOp kernel, EmitContext &context)
      : task(context, "winograd"), code(task.code), body(task), context(context), kernel(kernel),
        dot(dotOf(kernel)), indices(symbolsIn(kernel.getBody().getArguments())),
        inner(symbolsIn(dot.getBody().getArguments())), shape(shapeOf(kernel)),
        side(dot.getAlgorithm() == Algorithm::Winograd2 ? 2 : 4), points((side + 2) * (side + 2)),
        channels(dot.getExtents()[2].offset()), filters(shape[3].offset()),
        grid{shape[0], ceilDiv(shape[1], side), ceilDiv(shape[2], side)},
        tiles(context, product(grid), filters, multiplicationOf(dot, context.target)),
        stripRows(context.target.tileRows),
        pointWeights(ceilDiv(filters, panelWidth).offset() * panelWidth * channels) {}

  Launch emit() {
    bool isInt16 = multipliesInt16(dot, context.target);
    int64_t weightBytes = points * pointWeights * bytesOf(isInt16 ? DType::I16 : DType::F32);
    int64_t mostStrips =
        weightBytes <= nearWeightBytes ? stripsForNearWeights : stripsForFarWeights;
    prepareMemory(mostStrips * stripRows, isInt16);

    // Threads share the filters of a block only if it is the one block, as each repeats the inputs.
    Dim threads = context.threads;
    Dim strips = ceilDiv(product(grid), stripRows);
    Dim columnBlocks = ceilDiv(filters, tiles.blockWidth());
    Dim needed = ceilDiv(strips, mostStrips);
    Dim blocks = min(strips, select(needed - 2, ceilDiv(needed, threads) * threads,
                                    ceilDiv(threads, columnBlocks)));
    Dim shares = min(ceilDiv(threads, max(blocks, 1)), columnBlocks);

    code.loop(task.begin, task.end, 1, [&](Val item) {
      Vals digits = digitsOf(item, {code.word(0), body.index(shares)});
      std::tie(firstTile, endTile) =
          evenPart(body.index(product(grid)), stripRows, body.index(blocks), digits[0]);
      auto [begin, end] =
          evenPart(code.word(filters), tiles.blockWidth(), body.index(shares), digits[1]);
      forEachTile([&](Val tile, Val top, Val left) { transformInputs(tile, top, left); });
      code.loop(begin, end, tiles.blockWidth(), [&](Val column) {
        Val next = atMost(column + tiles.blockWidth(), end);
        multiply(column, next, select(next < end, next, begin));
        forEachTile(
            [&](Val tile, Val top, Val left) { finishTile(tile, top, left, column, next); });
      });
    });
    return task.finish(blocks * shares, 1);
  }

private:
  void prepareMemory(int64_t mostTiles, bool isInt16) {
    // One more line keeps the points of a tile out of each other's cache sets.
    inputStride = (isInt16 ? 1 : mostTiles) * channels + panelWidth;
    sumStride = mostTiles * blockColumns + panelWidth;
    inputs = body.scratch(points * inputStride * int64_t{sizeof(float)});
    sums = body.scratch(points * sumStride * int64_t{sizeof(float)});
    pointers = code.stackArray(code.getPtrTy(), isInt16 ? points : stripRows);
    patches = code.stackArray(code.getPtrTy(), mostTiles * points);
    areUsable = code.stackArray(code.getInt8Ty(), mostTiles);
    results = code.stackArray(code.getFloatTy(), side * side * blockColumns);
    mlir::Operation *panels = storedConstantOf(dot.getRight().getInput());
    auto transform = [panels, depth = channels, tile = side] {
      return transformWeights(evaluateOp(panels, {}), depth, tile);
    };
    if (!isInt16) {
      weights = task.capture(std::make_shared<DerivedWeight>(
          points * pointWeights * int64_t{sizeof(float)}, transform, panels, side));
      return;
    }
    pointRows = mostTiles + 1;
    int16.emplace(body, context, tiles, channels, 1, points * pointRows);
    weights = task.capture(int16->weightOf(points * pointWeights, transform, panels, side));
  }

  /// Sets the image's index, and gives the tile's number in the block and its first row and column.
  void forEachTile(function_ref<void(Val, Val, Val)> visit) {
    code.loop(firstTile, endTile, 1, [&](Val tile) {
      Vals digits = digitsOf(tile, body.emitAll(grid));
      body.setSymbol(indices[0], digits[0]);
      visit(tile - firstTile, digits[1] * side, digits[2] * side);
    });
  }

  /// Picks a window and a tap that reach `position`, and returns whether there are any.
  Val reach(size_t axis, Val position) {
    Val window = atMost(position, body.index(shape[axis + 1] - 1));
    body.setSymbol(indices[axis + 1], window);
    body.setSymbol(inner[axis], position - window);
    return position - window < 3;
  }

  void transformInputs(Val tile, Val top, Val left) {
    body.setSymbol(inner[2], code.word(0));
    code.loop(code.word(0), code.word(side + 2), 1, [&](Val y) {
      Val hasRow = reach(0, top + y);
      for (int64_t x : llvm::seq(side + 2)) {
        Val isUsed = hasRow & reach(1, left + x);
        code.store(
            select(isUsed, body.pointerTo(dot.getLeft(), channels), body.filled(channels, 0)),
            code.at(patchOf(tile), code.getPtrTy(), y * (side + 2) + x));
      }
    });
    Vals witnesses;
    for (Val y : witnessesAlong(0, top))
      for (Val x : witnessesAlong(1, left))
        witnesses.push_back(y * (side + 2) + x);
    callInputTransform(context, side, patchOf(tile), witnesses, code.word(channels),
                       int16 ? inputs : code.atFloat(inputs, tile * channels),
                       code.word(inputStride), code.at(areUsable, code.getInt8Ty(), tile));
    if (!int16)
      return;
    code.loop(code.word(0), code.word(points), 1, [&](Val point) {
      code.store(code.atFloat(inputs, point * inputStride),
                 code.at(pointers, code.getPtrTy(), point));
    });
    int16->roundRows(pointers, code.word(0), tile, code.word(points), pointRows);
  }

  Val patchOf(Val tile) { return code.at(patches, code.getPtrTy(), tile * points); }

  /// The centres of the first window and of the last. Each reaches into the window beside it.
  Vals witnessesAlong(size_t axis, Val start) {
    if (side == 2)
      return {code.word(1)};
    return {code.word(1), atMost(body.index(shape[axis + 1]) - start, side)};
  }

  void multiply(Val firstColumn, Val endColumn, Val upcomingColumn) {
    auto panelsAt = [&](Val point, Val column) {
      int64_t lines = int16 ? int16->panelStride().offset() / panelWidth : channels;
      return code.atFloat(weights, (point * (pointWeights / channels) + column) * lines);
    };
    Val strips = ceilQuotient(endTile - firstTile, stripRows);
    code.loop(code.word(0), code.word(points), 1, [&](Val point) {
      Val next = select(point + 1 < points, panelsAt(point + 1, firstColumn),
                        panelsAt(code.word(0), upcomingColumn));
      auto sumsOf = [&](Val tile) {
        return code.atFloat(sums, point * sumStride + tile * blockColumns);
      };
      if (int16)
        return int16->multiply({point * pointRows, endTile - firstTile, endColumn - firstColumn,
                                panelsAt(point, firstColumn), next, code.word(blockColumns)},
                               sumsOf, nullptr);
      Prefetch prefetch =
          tiles.share(next, panelRowBytes, code.word(channels * panelRowBytes), strips);
      code.loop(code.word(0), strips, 1, [&](Val strip) {
        auto [first, end] = tiles.locateStrip(strip, endTile - firstTile);
        for (int64_t row : llvm::seq(stripRows))
          code.store(code.atFloat(inputs, point * inputStride + (first + row) * channels),
                     code.at(pointers, code.getPtrTy(), code.word(row)));
        tiles.emit({pointers, code.word(1), code.word(channels), panelsAt(point, firstColumn),
                    code.word(channels * panelWidth), sumsOf(first), code.word(blockColumns),
                    code.val(code.getFalse()), end - first, endColumn - firstColumn},
                   strip, prefetch);
      });
    });
  }

  void finishTile(Val tile, Val top, Val left, Val firstColumn, Val endColumn) {
    callOutputTransform(context, side, code.atFloat(sums, tile * blockColumns),
                        code.word(sumStride), endColumn - firstColumn, results);
    Val isUsable = code.load(code.getInt8Ty(), code.at(areUsable, code.getInt8Ty(), tile));
    code.when(isEqual(isUsable, 0), [&] {
      Val panels = body.pointerTo(dot.getRight().getInput(), 0);
      callDirectTile(context, side, patchOf(tile), code.word(channels),
                     code.atFloat(panels, firstColumn * (9 * channels)), endColumn - firstColumn,
                     results);
    });
    code.loop(top, atMost(top + side, body.index(shape[1])), 1, [&](Val y) {
      body.setSymbol(indices[1], y);
      code.loop(left, atMost(left + side, body.index(shape[2])), 1, [&](Val x) {
        body.setSymbol(indices[2], x);
        body.emitEpilogues(kernel, firstColumn, endColumn,
                           code.atFloat(results, ((y - top) * side + x - left) * blockColumns));
      });
    });
  }

  Task task;
  Code &code;
  BodyEmitter body;
  EmitContext &context;
  GenerateOp kernel;
  DotOp dot;
  Dims indices;
  /// The two taps and the channel.
  Dims inner;
  Dims shape;
  int64_t side;
  int64_t points;
  int64_t channels;
  int64_t filters;
  /// The images, and the tiles down and across each.
  Dims grid;
  Tiles tiles;
  int64_t stripRows;

  // Each is `[point, ...]`, with this many floats for a point.
  Val weights, inputs, sums;
  int64_t pointWeights, inputStride = 0, sumStride = 0;
  Val pointers;
  /// With this, `inputs` holds one tile on its way to rows of integers, `pointRows` for a point.
  std::optional<Int16Gemm> int16;
  int64_t pointRows = 0;
  /// For each tile of the block: where its inputs lie, and whether its points may be used.
  Val patches, areUsable;
  Val results;
  Val firstTile;
  Val endTile;
};

} // namespace

Launch emitWinograd(Kernel kernel, EmitContext &context) {
  return Winograd(cast<GenerateOp>(kernel), context).emit();
}

} // namespace tenon::cpu
