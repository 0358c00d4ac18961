/// A 3 x 3 convolution as one matrix product for each point of a transformed tile. A tile with a
/// NaN, an infinity or an outlier is computed directly, so that this stays in its windows.
///
/// If there are enough tiles, an item is a block of them, and all three steps pass through its
/// thread's cache. Otherwise each step is a task, and the threads share the products by their
/// points.

#include "cpu/kernels/Kernels.h"
#include "cpu/kernels/convolution/WinogradTiles.h"
#include "cpu/kernels/convolution/WinogradTransforms.h"
#include "cpu/kernels/gemm/Int16Gemm.h"
#include "cpu/partition/Convolution.h"
#include "interpreter/Interpreter.h"

namespace tenon::cpu {
namespace {

using Tile = WinogradTiles::Tile;

class Winograd {
public:
  /// With `isStep`, the block is all the tiles, and there is room for the sums of all the filters.
  Winograd(GenerateOp kernel, EmitContext &context, bool isStep)
      : task(context, "winograd"), code(task.code), body(task), context(context), kernel(kernel),
        dot(dotOf(kernel)), tiles(kernel, body), points((tiles.side + 2) * (tiles.side + 2)),
        depth(tiles.planes * tiles.channels), filters(shapeOf(kernel).back().offset()),
        pointWeights(ceilDiv(filters, panelWidth).offset() * panelWidth * depth),
        macrokernel(context, tiles.count(), filters, dot.getSpec()), firstTile(code.word(0)) {
    task.sharesScratch = isStep;
    prepareMemory(isStep ? tiles.count() : mostTiles());
  }

  Dim hasManyTiles() const {
    return hasManyWinogradTiles(tiles.count(), mostTiles(), macrokernel.mr(), context.machine());
  }

  Launch emitBlocks() {
    Partition partition =
        partitionWinograd(tiles.count(), mostTiles(), macrokernel.mr(), context.machine());
    return forEachItem(partition, [&](ArrayRef<Range<Val>> own, Val) {
      firstTile = own[0].begin;
      transformInputs(own[0]);
      code.loop(code.word(0), code.word(filters), macrokernel.blockWidth(), [&](Val column) {
        Range<Val> columns{column, atMost(column + macrokernel.blockWidth(), filters)};
        code.loop(code.word(0), code.word(points), 1, [&](Val point) {
          multiply(point, own[0], columns,
                   select(point + 1 < points, panelsAt(point + 1, column),
                          panelsAt(code.word(0), columns.end % filters)));
        });
        finishTiles(own[0], columns);
      });
    });
  }

  Launch emitInputStep() {
    return forEachItem({{Split::byUnit(tiles.count())}},
                       [&](ArrayRef<Range<Val>> own, Val) { transformInputs(own[0]); });
  }

  Launch emitProductStep() {
    macrokernel.allowAnyHeight();
    Partition partition = partitionGemm(
        {points, tiles.count(), filters, depth, macrokernel.mr(), macrokernel.blockWidth()},
        context.machine());
    return forEachItem(partition, [&](ArrayRef<Range<Val>> own, Val item) {
      auto next = body.rangesOf(partition, item + 1);
      multiply(own[0].begin, own[1], own[2], panelsAt(next[0].begin, next[2].begin));
    });
  }

  Launch emitOutputStep() {
    return forEachItem(
        {{Split::byUnit(tiles.count()), Split::byUnit(filters, macrokernel.blockWidth())}},
        [&](ArrayRef<Range<Val>> own, Val) { finishTiles(own[0], own[1]); });
  }

private:
  Launch forEachItem(const Partition &partition,
                     function_ref<void(ArrayRef<Range<Val>>, Val item)> visit) {
    code.loop(task.begin, task.end, 1,
              [&](Val item) { visit(body.rangesOf(partition, item), item); });
    return task.finish(partition);
  }

  int64_t mostTiles() const {
    int64_t bytes =
        points * pointWeights * bytesOf(macrokernel.isInt16() ? DType::I16 : DType::F32);
    return ceilDiv(mostWinogradTiles(bytes, context.target.mr, context.target.caches),
                   macrokernel.mr())
               .offset() *
           macrokernel.mr();
  }

  /// Where a block has all its rows at once, rounded ones pass through a single tile of floats.
  bool keepsInputs() const { return !macrokernel.isInt16() || task.sharesScratch; }

  void prepareMemory(Dim blockTiles) {
    // One more line keeps the points of a tile out of each other's cache sets.
    inputStride = (keepsInputs() ? blockTiles : 1) * depth + panelWidth;
    sumStride = blockTiles * mostBlockColumns + panelWidth;
    Dim columnBlocks = task.sharesScratch ? ceilDiv(filters, macrokernel.blockWidth()) : 1;
    inputs = body.scratch(points * inputStride * sizeof(float));
    sums = body.scratch(columnBlocks * points * sumStride * sizeof(float));
    patches = body.scratch(blockTiles * tiles.planes * points * sizeof(void *));
    areUsable = body.scratch(blockTiles);
    mlir::Operation *panels = storedConstantOf(dot.getRight().getInput());
    auto transform = [panels, channels = tiles.channels, side = tiles.side] {
      return transformWeights(evaluateOp(panels, {}), channels, side);
    };
    if (!macrokernel.isInt16()) {
      weights = task.capture(std::make_shared<DerivedWeight>(
          points * pointWeights * int64_t{sizeof(float)}, transform, panels, tiles.side));
      return;
    }
    pointRows = blockTiles + 1;
    int16.emplace(body, context, macrokernel, depth, 1, points * pointRows);
    weights = task.capture(int16->weightOf(points * pointWeights, transform, panels, tiles.side));
  }

  Val inputsOf(Val point, Val tile) {
    Val first = point * body.index(inputStride);
    return code.atFloat(inputs, keepsInputs() ? first + (tile - firstTile) * depth : first);
  }
  Val sumsOf(Val point, Val tile, Val column) {
    Val block = task.sharesScratch ? quotient(column, macrokernel.blockWidth()) : code.word(0);
    return code.atFloat(sums, (block * points + point) * body.index(sumStride) +
                                  (tile - firstTile) * mostBlockColumns);
  }
  Val patchOf(Val tile, Val plane) {
    return code.at(patches, code.getPtrTy(), ((tile - firstTile) * tiles.planes + plane) * points);
  }
  Val usabilityOf(Val tile) { return code.at(areUsable, code.getInt8Ty(), tile - firstTile); }
  Val panelsAt(Val point, Val column) {
    int64_t lines = int16 ? int16->panelStride().offset() / panelWidth : depth;
    return code.atFloat(weights, (point * (pointWeights / depth) + column) * lines);
  }

  void transformInputs(Range<Val> range) {
    tiles.forEach(range, [&](Val number, const Tile &tile) {
      auto transformPlane = [&](Val plane, ArrayRef<Val> usable) {
        tiles.locatePatch(tile, plane, patchOf(number, plane));
        callInputTransform(context, tiles.side, patchOf(number, plane), tiles.witnessesOf(tile),
                           code.word(tiles.channels),
                           code.atFloat(inputsOf(code.word(0), number), plane * tiles.channels),
                           body.index(inputStride), usabilityOf(number));
        return Vals{usable[0] & code.load(code.getInt8Ty(), usabilityOf(number))};
      };
      code.store(code.loop(code.word(0), code.word(tiles.planes), 1, code.val(code.getInt8(1)),
                           transformPlane)[0],
                 usabilityOf(number));
      if (!int16)
        return;
      Val pointers = code.stackArray(code.getPtrTy(), points);
      code.loop(code.word(0), code.word(points), 1, [&](Val point) {
        code.store(inputsOf(point, number), code.at(pointers, code.getPtrTy(), point));
      });
      int16->roundRows(pointers, code.word(0), number - firstTile, code.word(points), pointRows);
    });
  }

  void multiply(Val point, Range<Val> rows, Range<Val> columns, Val upcoming) {
    Val height = rows.end - rows.begin, width = columns.end - columns.begin;
    Val panels = panelsAt(point, columns.begin);
    auto sumsFrom = [&](Val top) { return sumsOf(point, rows.begin + top, columns.begin); };
    if (int16)
      return int16->multiply({point * body.index(pointRows) + (rows.begin - firstTile), height,
                              width, panels, upcoming, code.word(mostBlockColumns)},
                             sumsFrom, nullptr);
    Val pointers = code.stackArray(code.getPtrTy(), macrokernel.mr());
    Val strips = ceilQuotient(height, macrokernel.mr());
    Prefetch prefetch =
        macrokernel.share(upcoming, panelRowBytes, code.word(depth * panelRowBytes), strips);
    code.loop(code.word(0), strips, 1, [&](Val strip) {
      auto [top, bottom] = macrokernel.locateStrip(strip, height);
      for (int64_t row : llvm::seq(macrokernel.mr()))
        code.store(inputsOf(point, rows.begin + top + row),
                   code.at(pointers, code.getPtrTy(), code.word(row)));
      macrokernel.emit({pointers, code.word(1), code.word(depth), panels,
                        code.word(depth * panelWidth), sumsFrom(top), code.word(mostBlockColumns),
                        code.val(code.getFalse()), bottom - top, width},
                       strip, prefetch);
    });
  }

  void finishTiles(Range<Val> range, Range<Val> columns) {
    Val width = columns.end - columns.begin;
    Val results = code.stackArray(code.getFloatTy(), tiles.side * tiles.side * mostBlockColumns);
    tiles.forEach(range, [&](Val number, const Tile &tile) {
      callOutputTransform(context, tiles.side, sumsOf(code.word(0), number, columns.begin),
                          body.index(sumStride), width, results);
      code.when(isEqual(code.load(code.getInt8Ty(), usabilityOf(number)), 0), [&] {
        Val panels = body.pointerTo(dot.getRight().getInput(), 0);
        callDirectTile(context, tiles.side, patchOf(number, code.word(0)), code.word(tiles.planes),
                       code.word(tiles.channels), code.atFloat(panels, columns.begin * (9 * depth)),
                       width, results);
      });
      tiles.forEachResult(tile, [&](Val place) {
        body.emitEpilogues(kernel, columns.begin, columns.end,
                           code.atFloat(results, place * mostBlockColumns));
      });
    });
  }

  Task task;
  Code &code;
  BodyEmitter body;
  EmitContext &context;
  GenerateOp kernel;
  DotOp dot;
  WinogradTiles tiles;
  int64_t points;
  /// Of each product: the channels of all the planes.
  int64_t depth;
  int64_t filters;
  // These three are `[point, ...]`, with so many floats for a point.
  Val weights, inputs, sums;
  int64_t pointWeights;
  Dim inputStride, sumStride;
  Macrokernel macrokernel;
  /// It has `pointRows` rows of integers for each point.
  std::optional<Int16Gemm> int16;
  Dim pointRows;
  /// For each tile of the block: where its inputs lie, and whether its points may be used.
  Val patches, areUsable;
  /// Of the block.
  Val firstTile;
};

} // namespace

Launches emitWinograd(Kernel kernel, EmitContext &context) {
  auto convolution = cast<GenerateOp>(kernel);
  Winograd whole(convolution, context, /*isStep=*/false);
  Dim hasManyTiles = whole.hasManyTiles();
  Launches launches = {whole.emitBlocks().onlyIf(hasManyTiles)};
  for (auto emit :
       {&Winograd::emitInputStep, &Winograd::emitProductStep, &Winograd::emitOutputStep}) {
    Winograd step(convolution, context, /*isStep=*/true);
    launches.push_back(std::invoke(emit, step).onlyIf(-1 - hasManyTiles));
  }
  return launches;
}

} // namespace tenon::cpu
