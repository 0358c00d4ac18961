/// Attention for many queries, with an online softmax. An item is some queries of a batch. It takes
/// the keys in blocks, and each block meets the queries in tiles of NR.
///
/// Both products are transposed: keys times queries, and values times powers. So the lanes run
/// along the queries, and the softmax never combines lanes.
///
/// A tile leaves out the last keys of a block, or all of them, while the mask keeps their scores
/// very low for any product that they could have. In the end that proves to have dropped only
/// powers of 0, or else the tile is done again in full, as for a row that is wholly masked.

#include "core/builder/Builder.h"
#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Transposes.h"
#include "cpu/kernels/CancellationPoints.h"
#include "cpu/kernels/attention/ScoreBounds.h"
#include "cpu/kernels/attention/TileProduct.h"
#include "cpu/kernels/attention/TileScores.h"
#include "cpu/kernels/gemm/PackPanels.h"
#include "tenon/abi.h"

#include "llvm/Analysis/VectorUtils.h"

namespace tenon::cpu {
namespace {

/// Scores below this are taken to be masked. Some models mask with -10,000.
constexpr double maskedScore = -4096;
/// A score this far below the largest has a power of 0.
constexpr double negligibleScore = -104;
/// The registers of scores whose powers are computed side by side, as each is a long chain.
constexpr int64_t powerRegisters = 4;

Dim inPanels(Dim length) { return ceilDiv(length, panelWidth) * panelWidth; }

class FlashAttention : AttentionEmitter {
public:
  FlashAttention(const Attention &attention, EmitContext &context)
      : AttentionEmitter(attention, context, "attention"), body(scores.body),
        tileWidth(context.target.nr), mostQueries(mostItemQueries(shape, context.target.caches)),
        blocks(splitKeys(shape.keys)), epilogue(*this, tileWidth / panelWidth),
        keys(body, context, scores.dot, Dim::fresh("keys"), mostBlockKeys, shape.depth,
             inPanels(shape.depth)),
        values(body, context, output.dot, shape.width, shape.width, blocks.unit,
               mostBlockKeys + panelWidth),
        queries(floats(mostQueries * inPanels(shape.depth))),
        products(floats(mostBlockKeys * tileWidth)), powers(floats(mostBlockKeys * tileWidth)),
        sums(floats(mostQueries * inPanels(shape.width))), largest(floats(mostQueries)),
        totals(floats(mostQueries)), largestSkipped(floats(mostQueries)),
        arePending(body.scratch(mostQueries)), results(floats(panelWidth * inPanels(shape.width))) {
    if (Int16Gemm *int16 = keys.rounding())
      roundedQueries = floats(floorDiv(mostQueries, panelWidth) * int16->panelStride());
    if (Int16Gemm *int16 = values.rounding())
      roundedPowers = floats(tileWidth / panelWidth * int16->panelStride());
  }

  Launch emit() {
    Partition partition = partitionQueries(shape, task.context.machine());
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = body.rangesOf(partition, item);
      auto next = body.rangesOf(partition, item + 1);
      nextItem = {next[0].begin, next[1]};
      startItem(own[0].begin, own[1]);
      if (mayMask(scores))
        attendSkipping();
      else
        attend(Val());
      forEachTile([&](Range<Val> tile) {
        forEachPanel(tile, [&](Val query) { finishPanel(tile, query); });
      });
    });
    return task.finish(partition);
  }

private:
  Val floats(Dim count) { return body.scratch(count * sizeof(float)); }
  Val loadLanes(Val buffer, Val offset) {
    return code.load(code.zeros(panelWidth).type(), code.atFloat(buffer, offset));
  }
  Val queryCount() { return rows.end - rows.begin; }
  Val queryStride() { return body.index(inPanels(shape.depth) * panelWidth); }
  static Val widthOf(Range<Val> tile) {
    return ceilQuotient(tile.end - tile.begin, panelWidth) * panelWidth;
  }
  /// The sums of a tile are `[value column, query]`.
  Val sumsOf(Range<Val> tile, Val column, Val query) {
    return code.atFloat(sums, tile.begin * body.index(inPanels(shape.width)) +
                                  column * widthOf(tile) + (query - tile.begin));
  }

  /// The tiles have about equal widths, so that none has too few sums to keep the pipes full.
  void forEachTile(function_ref<void(Range<Val>)> visit) {
    Dim count = Dim::fresh("queries");
    task.context.facts.declareSize(count);
    body.setSymbol(count, queryCount());
    Split tiles = Split::evenly(count, panelWidth, ceilDiv(count, tileWidth));
    code.loop(code.word(0), body.index(tiles.parts), 1, [&](Val number) {
      visit(tiles.part(number, [&](Dim dim) { return body.index(dim); }));
    });
  }

  void forEachPanel(Range<Val> range, function_ref<void(Val)> visit) {
    code.loop(range.begin, range.end, panelWidth, visit);
  }

  void startItem(Val batch, Range<Val> ownRows) {
    rows = ownRows;
    startBatch(batch);
    epilogue.startItem(batch, rows);
    packPanels(body, scores.dot.getLeft().load,
               {scores.k, shape.depth, code.word(0), body.index(shape.depth)},
               {scores.row, shape.rows, rows.begin, rows.end}, queries, queryStride());
    if (Int16Gemm *int16 = keys.rounding())
      int16->roundPanels(queries, queryStride(), ceilQuotient(queryCount(), panelWidth),
                         roundedQueries);
  }

  void attendSkipping() {
    largestQuery = largestMagnitude(queries, ceilQuotient(queryCount(), panelWidth), queryStride(),
                                    body.index(shape.depth) * panelWidth);
    Val yes = code.val(code.getTrue()), no = code.val(code.getFalse());
    Val isAnyPending = code.stackArray(code.getInt8Ty(), 1);
    auto goesOn = [](ArrayRef<Val> state) { return state[0]; };
    code.repeat({yes, yes}, goesOn, [&](ArrayRef<Val> state) {
      Val maySkip = state[1];
      attend(maySkip);
      code.store(code.val(code.getInt8(0)), isAnyPending);
      forEachTile([&](Range<Val> tile) {
        code.when(maySkip & hasSkippedTooMuch(tile),
                  [&] { code.store(code.val(code.getInt8(1)), isAnyPending); });
      });
      return Vals{code.load(code.getInt8Ty(), isAnyPending) > 0, no};
    });
  }

  Val hasSkippedTooMuch(Range<Val> tile) {
    auto test = [&](Val query, ArrayRef<Val> before) {
      Val gap = loadLanes(largestSkipped, query) - loadLanes(largest, query);
      Val isQuery = code.laneNumbers(panelWidth) < tile.end - query;
      return Vals{before[0] | any(isQuery & (gap >= negligibleScore))};
    };
    return code.loop(tile.begin, tile.end, panelWidth, code.val(code.getFalse()), test)[0];
  }

  void clear(Range<Val> tile) {
    Val zeros = code.zeros(panelWidth);
    Val first = sumsOf(tile, code.word(0), tile.begin);
    forEachPanel({code.word(0), widthOf(tile) * body.index(inPanels(shape.width))},
                 [&](Val offset) { code.store(zeros, code.atFloat(first, offset)); });
    forEachPanel(tile, [&](Val query) {
      code.store(lowestScores(panelWidth), code.atFloat(largest, query));
      code.store(zeros, code.atFloat(totals, query));
      code.store(zeros.like(-INFINITY), code.atFloat(largestSkipped, query));
    });
  }

  /// `maySkip` is null if no key is ever masked. It is false for the tiles that are done again.
  void attend(Val maySkip) {
    auto stateOf = [&](Range<Val> tile) {
      return code.at(arePending, code.getInt8Ty(), quotient(tile.begin, panelWidth));
    };
    forEachTile([&](Range<Val> tile) {
      auto yes = [&] { return Vals{code.val(code.getTrue())}; };
      Val isPending =
          maySkip ? code.choose(maySkip, yes, [&] { return Vals{hasSkippedTooMuch(tile)}; })[0]
                  : yes()[0];
      code.store(toStorage(isPending, DType::Bool), stateOf(tile));
      code.when(isPending, [&] { clear(tile); });
    });
    Val all = select(body.index(shape.keys) > 0, body.index(blocks.parts), code.word(0));
    code.loop(code.word(0), all, 1, [&](Val number) {
      leaveIfStopped(task);
      Range<Val> block = blocks.part(number, [&](Dim dim) { return body.index(dim); });
      Val length = block.end - block.begin;
      packBlock(block);
      isLastBlock = isEqual(number + 1, all);
      nextKey = select(isLastBlock, code.word(0), block.end);
      Skipping skipping = maySkip ? findSkipping(length, maySkip) : Skipping();
      forEachTile([&](Range<Val> tile) {
        Val isMasked = maySkip && epilogue.masksByPosition() ? skipsTile(tile, block, skipping)
                                                             : code.val(code.getFalse());
        code.when(~isMasked & (code.load(code.getInt8Ty(), stateOf(tile)) > 0), [&] {
          epilogue.startTile(tile, block);
          Val live = maySkip ? countLiveKeys(tile, length, skipping) : length;
          code.when(live > 0, [&] { addBlock(tile, live, number > 0); });
        });
      });
    });
  }

  void packBlock(Range<Val> block) {
    Val length = block.end - block.begin;
    Val width = body.index(shape.width);
    copyMatrix(body, StoredFactor::rightOf(scores.dot),
               {scores.matrices.column, shape.keys, block.begin, block.end},
               {scores.k, shape.depth, code.word(0), body.index(shape.depth)},
               [&](Val key, Val k) { return keys.leftAt(key, k); });
    keys.finishLeft(length);
    copyMatrix(output.body, StoredFactor::rightOf(output.dot),
               {output.matrices.column, shape.width, code.word(0), width},
               {output.k, shape.keys, block.begin, block.end},
               [&](Val column, Val key) { return values.leftAt(column, key); });
    if (values.rounding())
      forEachPanel({widthOf(block), body.index(blocks.unit)}, [&](Val key) {
        code.loop(code.word(0), width, 1, [&](Val column) {
          code.store(code.zeros(panelWidth), values.leftAt(column, key));
        });
      });
    values.finishLeft(width);
  }

  /// Each panel fetches its share of what will be packed next, which hides the wait for memory.
  void prefetchShare(Val query) {
    auto fetch = [&](AttentionProduct &product, LoadOp load, Dim across, Val first, Val count,
                     Dim along, Dim length) {
      if (!isDense(load.getAddress(), along, body.known()))
        return;
      Val share = ceilQuotient(count, ceilQuotient(queryCount(), panelWidth));
      Val begin = quotient(query, panelWidth) * share;
      product.body.setSymbol(along, code.word(0));
      code.loop(begin, atMost(begin + share, count), 1, [&](Val run) {
        product.body.setSymbol(across, first + run);
        Val start = product.body.pointerTo(load.getInput(), load.getAddress());
        code.loop(code.word(0), body.index(length * bytesOf(dtypeOf(load))), TENON_ALIGNMENT,
                  [&](Val offset) { code.prefetch(code.at(start, code.getInt8Ty(), offset)); });
      });
    };
    Val own = currentBatch();
    startBatch(select(isLastBlock, nextItem.batch, own));
    Val count = body.index(blocks.unit);
    fetch(scores, scores.dot.getRight(), scores.matrices.column, nextKey, count, scores.k,
          shape.depth);
    fetch(output, output.dot.getRight(), output.k, nextKey, count, output.matrices.column,
          shape.width);
    code.when(isLastBlock, [&] {
      fetch(scores, scores.dot.getLeft().load, scores.row, nextItem.rows.begin,
            nextItem.rows.end - nextItem.rows.begin, scores.k, shape.depth);
    });
    startBatch(own);
    code.when(isLastBlock, [&] { prefetchResults(query); });
  }

  void prefetchResults(Val query) {
    Dim address =
        linearize(symbolsIn(output.kernel.getBody().getArguments()), tenon::shapeOf(output.kernel));
    code.loop(rows.begin + query, atMost(rows.begin + query + panelWidth, rows.end), 1,
              [&](Val row) {
                output.body.setSymbol(output.row, row);
                forEachPanel({code.word(0), body.index(shape.width)}, [&](Val column) {
                  output.body.setSymbol(output.matrices.column, column);
                  code.prefetch(output.body.pointerTo(output.kernel, address));
                });
              });
  }

  struct Skipping {
    /// No product of the block has a larger magnitude.
    Val bound;
    /// Keys may be skipped whose scores are all below this.
    Val threshold;
  };

  Skipping findSkipping(Val length, Val maySkip) {
    Val depth = body.index(shape.depth);
    // The factor of 2 covers all rounding.
    Val bound = largestQuery * keys.largestInLeft(length, depth) *
                code.val(code.CreateSIToFP(depth * 2, code.getFloatTy()));
    // A power of 0 would pass on a value that is not finite.
    Val areFinite = values.largestInLeft(body.index(shape.width), length) < INFINITY;
    return {bound, select(maySkip & areFinite, bound.like(maskedScore), bound.like(-INFINITY))};
  }

  /// Whether the positions alone mask all of `block`.
  Val skipsTile(Range<Val> tile, Range<Val> block, const Skipping &skipping) {
    Val highest = emitHighestScore(*this, {rows.begin + tile.begin, rows.begin + tile.end}, block,
                                   skipping.bound);
    code.when(highest < skipping.threshold, [&] {
      forEachPanel(tile, [&](Val query) {
        code.store(atLeast(loadLanes(largestSkipped, query), highest.spread(panelWidth)),
                   code.atFloat(largestSkipped, query));
      });
    });
    return highest < skipping.threshold;
  }

  /// Looks at the keys from the last on, until one may matter to some query of the tile.
  Val countLiveKeys(Range<Val> tile, Val length, const Skipping &skipping) {
    Val bound = skipping.bound.spread(panelWidth);
    // The last panel of a causal tile has the most keys, which spares the others their search.
    auto searchPanel = [&](Val offset, ArrayRef<Val> found) {
      Val query = tile.begin + widthOf(tile) - panelWidth - offset;
      Vals state;
      epilogue.inPanel(query, [&](TileScores::Scorer score) {
        // The state is the keys that may be live, those known to be, and the largest score skipped.
        auto isOpen = [](ArrayRef<Val> now) { return now[0] > now[1]; };
        state = code.repeat(
            {length, found[0], loadLanes(largestSkipped, query)}, isOpen, [&](ArrayRef<Val> now) {
              Val high = score(now[0] - 1, bound), low = score(now[0] - 1, bound * -1);
              return code.choose(
                  any(~((high < skipping.threshold) & (low < skipping.threshold))),
                  [&] { return Vals{now[0], now[0], now[2]}; },
                  [&] { return Vals{now[0] - 1, now[1], atLeast(now[2], atLeast(high, low))}; });
            });
      });
      code.store(state[2], code.atFloat(largestSkipped, query));
      return Vals{state[1]};
    };
    return code.loop(code.word(0), widthOf(tile), panelWidth, code.word(0), searchPanel)[0];
  }

  void addBlock(Range<Val> tile, Val live, Val hasEarlier) {
    Val width = widthOf(tile);
    Int16Gemm *int16 = keys.rounding();
    Val stride = int16 ? body.index(int16->panelStride()) : queryStride();
    Val panels =
        code.atFloat(int16 ? roundedQueries : queries, quotient(tile.begin, panelWidth) * stride);
    keys.multiply({live, body.index(shape.depth), width, panels, stride, products,
                   code.word(tileWidth), false});
    forEachPanel(tile, [&](Val query) { emitSoftmax(tile, query, live, hasEarlier); });
    values.multiply({body.index(shape.width), live, width,
                     values.rounding() ? roundedPowers : powers,
                     code.word(mostBlockKeys * panelWidth), sumsOf(tile, code.word(0), tile.begin),
                     width, true});
  }

  /// Turns the products of a panel into powers, and scales what the blocks before have left.
  void emitSoftmax(Range<Val> tile, Val query, Val live, Val hasEarlier) {
    Val offset = query - tile.begin;
    // Powers that are rounded at once need room for one panel only.
    Val lines = values.rounding() ? powers : code.atFloat(powers, offset * mostBlockKeys);
    prefetchShare(query);
    Val top;
    epilogue.inPanel(query, [&](TileScores::Scorer score) {
      top = code.loop(code.word(0), live, 1, lowestScores(panelWidth),
                      [&](Val key, ArrayRef<Val> before) {
                        Val line = score(key, loadLanes(products, key * tileWidth + offset));
                        code.store(line, code.atFloat(lines, key * panelWidth));
                        return Vals{atLeast(before[0], line)};
                      })[0];
    });
    Val before = loadLanes(largest, query);
    Val now = atLeast(before, top);
    code.store(now, code.atFloat(largest, query));
    Val total = takePowers(lines, live, now);

    Val factor = correctionOf(before, now);
    code.store(fma(loadLanes(totals, query), factor, total), code.atFloat(totals, query));
    code.when(hasEarlier & any(before < now), [&] {
      code.loop(code.word(0), body.index(shape.width), 1, [&](Val column) {
        Val place = sumsOf(tile, column, query);
        code.store(code.load(factor.type(), place) * factor, place);
      });
    });

    if (Int16Gemm *int16 = values.rounding()) {
      // The sum of squares is at most `total * most`. That product itself could underflow.
      Val most = powersOf(top, now);
      Val norm = intrinsic(llvm::Intrinsic::sqrt, total) * intrinsic(llvm::Intrinsic::sqrt, most);
      Val panel = quotient(offset, panelWidth) * body.index(int16->panelStride());
      int16->roundPanel(lines, most, norm, code.atFloat(roundedPowers, panel));
    }
  }

  /// Replaces `live` lines of scores by their powers, and returns the total.
  Val takePowers(Val lines, Val live, Val now) {
    int64_t step = powerRegisters * task.context.target.floatsInRegister / panelWidth;
    Val end = values.rounding() ? body.index(blocks.unit) : ceilQuotient(live, step) * step;
    code.loop(live, end, 1, [&](Val key) {
      code.store(now.like(-INFINITY), code.atFloat(lines, key * panelWidth));
    });
    auto order = llvm::map_to_vector(llvm::seq<int>(static_cast<int>(step * panelWidth)),
                                     [](int lane) -> int { return lane % panelWidth; });
    Val repeated = code.val(code.CreateShuffleVector(now, order));
    auto turn = [&](Val key, ArrayRef<Val> before) {
      Val place = code.atFloat(lines, key * panelWidth);
      Val all = powersOf(code.load(repeated.type(), place), repeated);
      code.store(all, place);
      Val total = before[0];
      for (int64_t line : llvm::seq(step))
        total = total + code.val(code.CreateShuffleVector(
                            all, llvm::createSequentialMask(line * panelWidth, panelWidth, 0)));
      return Vals{total};
    };
    return code.loop(code.word(0), end, step, code.zeros(panelWidth), turn)[0];
  }

  void finishPanel(Range<Val> tile, Val query) {
    Val stride = body.index(inPanels(shape.width));
    forEachPanel({code.word(0), stride}, [&](Val column) {
      Vals lines = llvm::map_to_vector<4>(llvm::seq(panelWidth), [&](int64_t offset) {
        return loadLanes(sumsOf(tile, column + offset, query), code.word(0));
      });
      for (auto [row, line] : llvm::enumerate(transposeSquare(lines)))
        code.store(line, code.atFloat(results, stride * row + column));
    });
    code.loop(query, atMost(query + panelWidth, tile.end), 1, [&](Val own) {
      finishRow(rows.begin + own, code.atFloat(results, (own - query) * stride),
                code.load(code.getFloatTy(), code.atFloat(totals, own)));
    });
  }

  BodyEmitter &body;
  int64_t tileWidth;
  Dim mostQueries;
  Split blocks;
  TileScores epilogue;
  /// Their left operands are a block's `[key, depth]` and `[value column, key]`.
  TileProduct keys, values;
  /// The item's queries, in panels.
  Val queries, roundedQueries;
  /// For a tile: `[key, query]`, and the same in panels.
  Val products, powers, roundedPowers;
  Val sums;
  // For each query.
  Val largest, totals, largestSkipped;
  /// For each tile, at its first panel: whether this pass over the keys is for it.
  Val arePending;
  /// The sums of a panel, by query.
  Val results;
  Range<Val> rows;
  Val largestQuery;
  struct {
    Val batch;
    Range<Val> rows;
  } nextItem;
  Val isLastBlock, nextKey;
};

} // namespace

Launch emitFlashAttention(const Attention &attention, EmitContext &context) {
  return FlashAttention(attention, context).emit();
}

} // namespace tenon::cpu
