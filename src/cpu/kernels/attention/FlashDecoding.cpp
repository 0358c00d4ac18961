/// Attention for few queries, as in a step of decoding. It takes as long as reading the keys and
/// values, so those are read where they lie, and the threads share them out in blocks. Each block
/// leaves a record for each query, and a second task merges the records in order.

#include "core/ir/State.h"
#include "cpu/kernels/attention/TileScores.h"
#include "cpu/kernels/gemm/RunGemv.h"
#include "cpu/partition/Gemm.h"
#include "fusion/Ownership.h"

namespace tenon::cpu {
namespace {

/// Keys are masked if their scores stay below `maskedScore` for products up to `largestProduct`.
constexpr double largestProduct = 1e20, maskedScore = -1e30;

std::optional<RunLayout> runsOf(GenerateOp kernel, bool runsAlongSum, const Facts &facts) {
  DotOp dot = dotOf(kernel);
  Dim k = symbolOf(dot.getBody().getArguments().back()), column = Matrices(kernel).column;
  return runsAlongSum ? RunLayout::of(dot, k, column, facts) : RunLayout::of(dot, column, k, facts);
}

/// Whether the keys are state, whose rows may start with padding.
bool readsCache(GenerateOp scores) {
  auto argument = dyn_cast<mlir::BlockArgument>(storageOf(dotOf(scores).getRight().getInput()));
  return argument && isa<mlir::func::FuncOp>(argument.getOwner()->getParentOp()) &&
         isState(argument);
}

class FlashDecoding : AttentionEmitter {
public:
  FlashDecoding(const Attention &attention, EmitContext &context, StringRef name)
      : AttentionEmitter(attention, context, name), width(shape.width.offset()),
        sumsInRecord(llvm::alignTo(width, panelWidth)), blocks(splitDecodingKeys(shape).parts) {
    task.sharesScratch = true;
    records =
        scores.body.scratch(shape.batches * shape.rows * blocks * recordFloats() * sizeof(float));
  }

  Launch emitBlocks() {
    Partition partition = partitionKeys(shape);
    powers = code.stackArray(code.getFloatTy(), task.context.target.mr * mostDecodingKeys);
    pointers = code.stackArray(code.getPtrTy(), task.context.target.mr);
    Val rows = index(shape.rows);
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = scores.body.rangesOf(partition, item);
      auto next = scores.body.rangesOf(partition, atMost(item + 1, index(partition.items()) - 1));
      startBatch(next[0].begin);
      nextKeys = runsAt(scores, code.word(0), next[1].begin);
      startBatch(own[0].begin);
      Val block = item - own[0].begin * index(blocks);
      code.loop(code.word(0), rows, task.context.target.mr, [&](Val top) {
        emitStrip({top, atMost(top + task.context.target.mr, rows)}, own[1],
                  recordOf(own[0].begin, top, block));
      });
    });
    return task.finish(partition);
  }

  Launch emitMerge() {
    Partition partition = partitionMerge(shape);
    Val sums = code.stackArray(code.getFloatTy(), sumsInRecord);
    code.loop(task.begin, task.end, 1, [&](Val item) {
      auto own = scores.body.rangesOf(partition, item);
      startBatch(own[0].begin);
      auto field = [&](Val block, int64_t offset, Val like) {
        Val record = recordOf(own[0].begin, own[1].begin, block);
        return code.load(like.type(), code.atFloat(record, code.word(offset)));
      };
      auto overBlocks = [&](ArrayRef<Val> start, function_ref<Vals(Val, ArrayRef<Val>)> step) {
        return code.loop(code.word(0), index(blocks), 1, start, step);
      };
      Val largest = overBlocks(lowestScores(1), [&](Val block, ArrayRef<Val> before) {
        return Vals{atLeast(before[0], field(block, largestField(), before[0]))};
      })[0];
      Vals merged =
          overBlocks({code.zeros(width), code.zeros(1)}, [&](Val block, ArrayRef<Val> before) {
            Val factor = correctionOf(field(block, largestField(), largest), largest);
            return Vals{fma(field(block, 0, before[0]), factor, before[0]),
                        fma(field(block, totalField(), before[1]), factor, before[1])};
          });
      code.store(merged[0], sums);
      finishRow(own[1].begin, sums, merged[1]);
    });
    return task.finish(partition);
  }

private:
  // A record has the weighted sums of the values. A cache line of its own follows, with the largest
  // score and the total of the powers.
  int64_t largestField() const { return sumsInRecord; }
  int64_t totalField() const { return sumsInRecord + 1; }
  int64_t recordFloats() const { return sumsInRecord + panelWidth; }

  Val index(Dim dim) { return scores.body.index(dim); }

  Val recordOf(Val batch, Val row, Val block) {
    return code.atFloat(records, ((batch * index(shape.rows) + row) * index(blocks) + block) *
                                     recordFloats());
  }

  void pointTo(Range<Val> strip, function_ref<Val(Val)> runOf) {
    code.loop(strip.begin, strip.end, 1, [&](Val row) {
      code.store(runOf(row), code.at(pointers, code.getPtrTy(), row - strip.begin));
    });
  }

  Runs runsAt(AttentionProduct &product, Val k, Val column) {
    product.body.setSymbol(product.k, k);
    product.body.setSymbol(product.matrices.column, column);
    std::optional<RunLayout> layout =
        runsOf(product.kernel, &product == &scores, task.context.facts);
    int64_t length = &product == &scores ? shape.depth.offset() : width;
    return layout ? layout->locate(product.body, length) : Runs();
  }

  /// The first of `keys` that is not padding, in steps of a vector. Padding is masked for all the
  /// rows of `strip`, while their last key is not. So its powers are 0.
  Val skipPadding(Range<Val> strip, Range<Val> keys) {
    BodyEmitter &body = scores.body;
    auto holdsForRows = [&](function_ref<Val(Val score)> test) {
      auto step = [&](Val row, ArrayRef<Val> before) {
        body.setSymbol(scores.row, row);
        Val holds = before[0];
        for (double product : {-largestProduct, largestProduct})
          holds = holds & test(body.emitElement(scores.kernel, code.zeros(1).like(product)));
        return Vals{holds};
      };
      return code.loop(strip.begin, strip.end, 1, code.val(code.getTrue()), step)[0];
    };
    auto isOpen = [](ArrayRef<Val> range) { return range[0] < range[1]; };
    Val first = code.repeat({keys.begin, keys.end}, isOpen, [&](ArrayRef<Val> range) {
      Val isMasked;
      body.inTurn(scores.matrices.column, range[0], keys.end, standardLanes, [&] {
        Val isKey = code.laneNumbers(standardLanes) < keys.end - range[0];
        isMasked = holdsForRows([&](Val score) { return ~any(isKey & ~(score < maskedScore)); });
      });
      return Vals{select(isMasked, range[0] + standardLanes, range[0]),
                  select(isMasked, range[1], range[0])};
    })[0];
    auto confirm = [&] {
      body.setSymbol(scores.matrices.column, index(shape.keys - 1));
      Val seesLast = holdsForRows([](Val score) { return score > maskedScore / 2; });
      return Vals{select(seesLast, atMost(first, keys.end), keys.begin)};
    };
    return code.choose(first > keys.begin, confirm, [&] { return Vals{first}; })[0];
  }

  void emitStrip(Range<Val> strip, Range<Val> keys, Val firstRecord) {
    if (readsCache(scores.kernel) && mayMask(scores))
      keys.begin = skipPadding(strip, keys);
    Val height = strip.end - strip.begin;
    Val count = keys.end - keys.begin;
    Val rowStride = index(blocks) * recordFloats();
    auto powersIn = [&](Val row) {
      return code.atFloat(powers, (row - strip.begin) * mostDecodingKeys);
    };

    // The keys prefetch the values, and those the next keys, so that a short cache starts warm too.
    Runs firstKey = runsAt(scores, code.word(0), keys.begin)
                        .followedBy(runsAt(output, keys.begin, code.word(0)), count);
    pointTo(strip, [&](Val row) {
      scores.body.setSymbol(scores.row, row);
      return scores.body.pointerTo(scores.dot.getLeft(), 0);
    });
    code.when(count > 0, [&] {
      emitColumnGemv(
          task.context,
          {pointers, height, index(shape.depth), count, powers, code.word(mostDecodingKeys)},
          shape.depth.offset(), firstKey);
    });
    code.loop(strip.begin, strip.end, 1, [&](Val row) {
      emitSoftmax(row, keys, powersIn(row),
                  code.atFloat(firstRecord, (row - strip.begin) * rowStride));
    });
    pointTo(strip, powersIn);
    for (int64_t column = 0; column < width; column += mostBlockColumns) {
      int64_t columns = std::min(mostBlockColumns, width - column);
      Runs values = runsAt(output, keys.begin, code.word(column)).followedBy(nextKeys, count);
      values.later = code.atByte(values.later, column * bytesOf(values.format.values));
      emitRowGemv(task.context,
                  {pointers, height, count, code.word(columns),
                   code.atFloat(firstRecord, code.word(column)), rowStride},
                  columns, values);
    }
  }

  /// Replaces the products in `line` by their powers.
  void emitSoftmax(Val row, Range<Val> keys, Val line, Val record) {
    BodyEmitter &body = scores.body;
    body.setSymbol(scores.row, row);
    auto rewrite = [&](Val start, function_ref<Val(Val)> change, Val (*combine)(Val, Val)) {
      Vals lanes = body.vectorLoop(scores.matrices.column, keys.begin, keys.end, shape.keys,
                                   standardLanes, start, [&](Val key, ArrayRef<Val> before) {
                                     Val place = code.atFloat(line, key - keys.begin);
                                     Val value = change(code.load(start.type(), place));
                                     code.store(value, place);
                                     return Vals{combine(before[0], value)};
                                   });
      return code.val(code.CreateExtractElement(reduceEach(lanes, combine), uint64_t{0}));
    };
    Val largest = rewrite(
        lowestScores(standardLanes),
        [&](Val sum) { return body.emitElement(scores.kernel, sum).spread(standardLanes); },
        atLeast<Val>);
    Val total = rewrite(
        code.zeros(standardLanes), [&](Val score) { return powersOf(score, largest); },
        [](Val a, Val b) { return a + b; });
    code.store(largest, code.atFloat(record, code.word(largestField())));
    code.store(total, code.atFloat(record, code.word(totalField())));
  }

  int64_t width;
  int64_t sumsInRecord;
  Dim blocks;
  /// `[batch, row, block]`.
  Val records;
  /// For each row of a strip.
  Val powers, pointers;
  /// Those of the next item.
  Runs nextKeys;
};

} // namespace

bool suitsFlashDecoding(const Attention &attention, const Facts &facts) {
  AttentionShape shape = shapeOf(attention);
  // A row's sums are kept in registers, so the values must be short too.
  return isShortRun(shape.depth) && isShortRun(shape.width) &&
         runsOf(attention.scores, true, facts) && runsOf(attention.output, false, facts);
}

Launches emitFlashDecoding(const Attention &attention, EmitContext &context) {
  return {FlashDecoding(attention, context, "attention.blocks").emitBlocks(),
          FlashDecoding(attention, context, "attention.merge").emitMerge()};
}

} // namespace tenon::cpu
