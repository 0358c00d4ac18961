/// A 3 x 3 convolution as one matrix product for each point of a transformed tile. An item is a
/// block of tiles and some of the filters; all three steps pass through its thread's cache. A tile
/// with a NaN, an infinity or an outlier is computed directly, so that this stays in its windows.

#include "cpu/kernels/BodyEmitter.h"
#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/convolution/WinogradTransforms.h"
#include "cpu/kernels/gemm/Int16Gemm.h"
#include "cpu/kernels/gemm/Macrokernel.h"
#include "cpu/partition/Convolution.h"
#include "interpreter/Interpreter.h"

namespace tenon::cpu {
namespace {

class Winograd {
public:
  Winograd(GenerateOp kernel, EmitContext &context)
      : task(context, "winograd"), code(task.code), body(task), context(context), kernel(kernel),
        dot(dotOf(kernel)), indices(symbolsIn(kernel.getBody().getArguments())),
        inner(symbolsIn(dot.getBody().getArguments())), shape(shapeOf(kernel)),
        side(dot.getAlgorithm() == Algorithm::Winograd2 ? 2 : 4), points((side + 2) * (side + 2)),
        channels(dot.getExtents()[2].offset()), filters(shape[3].offset()),
        grid{shape[0], ceilDiv(shape[1], side), ceilDiv(shape[2], side)},
        macrokernel(context, product(grid), filters, dot.getSpec()), mr(macrokernel.mr()),
        pointWeights(ceilDiv(filters, panelWidth).offset() * panelWidth * channels) {}

  Launch emit() {
    bool isInt16 = macrokernel.isInt16();
    int64_t weightBytes = points * pointWeights * bytesOf(isInt16 ? DType::I16 : DType::F32);
    int64_t mostTiles = mostWinogradTiles(weightBytes, context.target.mr, context.target.caches);
    mostTiles = ceilDiv(mostTiles, mr).offset() * mr;
    prepareMemory(mostTiles, isInt16);
    Partition partition = partitionWinograd(product(grid), mostTiles, filters, mr,
                                            macrokernel.blockWidth(), context.machine());
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = body.rangesOf(partition, item);
      firstTile = own[0].begin;
      endTile = own[0].end;
      auto [begin, end] = own[1];
      forEachTile([&](Val tile, Val top, Val left) { transformInputs(tile, top, left); });
      code.loop(begin, end, macrokernel.blockWidth(), [&](Val column) {
        Val next = atMost(column + macrokernel.blockWidth(), end);
        multiply(column, next, select(next < end, next, begin));
        forEachTile(
            [&](Val tile, Val top, Val left) { finishTile(tile, top, left, column, next); });
      });
    });
    return task.finish(partition);
  }

private:
  void prepareMemory(int64_t mostTiles, bool isInt16) {
    // One more line keeps the points of a tile out of each other's cache sets.
    inputStride = (isInt16 ? 1 : mostTiles) * channels + panelWidth;
    sumStride = mostTiles * mostBlockColumns + panelWidth;
    inputs = body.scratch(points * inputStride * int64_t{sizeof(float)});
    sums = body.scratch(points * sumStride * int64_t{sizeof(float)});
    pointers = code.stackArray(code.getPtrTy(), isInt16 ? points : mr);
    patches = code.stackArray(code.getPtrTy(), mostTiles * points);
    areUsable = code.stackArray(code.getInt8Ty(), mostTiles);
    results = code.stackArray(code.getFloatTy(), side * side * mostBlockColumns);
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
    int16.emplace(body, context, macrokernel, channels, 1, points * pointRows);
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
    Val strips = ceilQuotient(endTile - firstTile, mr);
    code.loop(code.word(0), code.word(points), 1, [&](Val point) {
      Val next = select(point + 1 < points, panelsAt(point + 1, firstColumn),
                        panelsAt(code.word(0), upcomingColumn));
      auto sumsOf = [&](Val tile) {
        return code.atFloat(sums, point * sumStride + tile * mostBlockColumns);
      };
      if (int16)
        return int16->multiply({point * pointRows, endTile - firstTile, endColumn - firstColumn,
                                panelsAt(point, firstColumn), next, code.word(mostBlockColumns)},
                               sumsOf, nullptr);
      Prefetch prefetch =
          macrokernel.share(next, panelRowBytes, code.word(channels * panelRowBytes), strips);
      code.loop(code.word(0), strips, 1, [&](Val strip) {
        auto [first, end] = macrokernel.locateStrip(strip, endTile - firstTile);
        for (int64_t row : llvm::seq(mr))
          code.store(code.atFloat(inputs, point * inputStride + (first + row) * channels),
                     code.at(pointers, code.getPtrTy(), code.word(row)));
        macrokernel.emit({pointers, code.word(1), code.word(channels), panelsAt(point, firstColumn),
                          code.word(channels * panelWidth), sumsOf(first),
                          code.word(mostBlockColumns), code.val(code.getFalse()), end - first,
                          endColumn - firstColumn},
                         strip, prefetch);
      });
    });
  }

  void finishTile(Val tile, Val top, Val left, Val firstColumn, Val endColumn) {
    callOutputTransform(context, side, code.atFloat(sums, tile * mostBlockColumns),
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
                           code.atFloat(results, ((y - top) * side + x - left) * mostBlockColumns));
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
  Macrokernel macrokernel;
  int64_t mr;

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
