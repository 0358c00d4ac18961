#include "cpu/kernels/gemm/LargePairs.h"

#include "cpu/codegen/Instructions.h"
#include "cpu/partition/Gemm.h"

namespace tenon::cpu {
namespace {

/// Times -128, this is the lowest i16.
constexpr int64_t largestSafePair = 256;
/// On Zen 3, finding and correcting a word takes as long as widening loses on about this many.
constexpr int64_t wordsForEachEntry = 16;

/// An entry is three i32: the word, its row, and its line of the panels.
enum Field : uint8_t { Word, Row, Line, Fields };

Val fieldOf(Val entries, Val number, Field field) {
  return entries.code().atFloat(entries, number * int64_t{Fields} + int64_t{field});
}

/// A bit for each lane of `words` that holds a large pair.
Val findLargePairs(Val words) {
  Code &code = words.code();
  Val pairs = multiplyInt8Pairs(words, words.like(0x01010101));
  Val isLarge = code.val(code.CreateSExt(pairs > largestSafePair, pairs.type()));
  Val inWords = ~isEqual(code.val(code.CreateBitCast(isLarge, words.type())), 0);
  return code.val(code.CreateZExt(code.CreateBitCast(inWords, code.getIntNTy(words.lanes())),
                                  code.getInt64Ty()));
}

/// Takes a strip's `rows`, `taps`, `depth` and `height`, and the places for the entries and for
/// their count.
void emitSearch(Code &code, ArrayRef<Val> given) {
  Val taps = given[1], depth = given[2], height = given[3], entries = given[4];
  int64_t mr = code.target().mr, lanes = code.target().floatsInRegister;
  auto *vector = llvm::FixedVectorType::get(code.getInt32Ty(), lanes);
  Val zero = code.word(0), whole = depth & -lanes;
  Val most = quotient(height * taps * depth, wordsForEachEntry);

  auto searchRun = [&](Val tap, Val row, ArrayRef<Val> start) {
    Val run = code.load(code.getPtrTy(), code.at(given[0], code.getPtrTy(), tap * mr + row));
    auto list = [&](Val words, Val first, Val before) {
      auto hasMore = [](ArrayRef<Val> state) { return ~isEqual(state[1], 0); };
      return Vals{code.repeat({before, findLargePairs(words)}, hasMore, [&](ArrayRef<Val> state) {
        Val count = state[0], found = state[1];
        code.exitIf(count >= most, [&] {
          code.store(code.word(-1), given[5]);
          code.CreateRetVoid();
        });
        Val k = first +
                code.val(code.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, found, code.getTrue()));
        code.store(code.load(code.getInt32Ty(), code.atFloat(run, k)),
                   fieldOf(entries, count, Word));
        for (auto [field, value] : {std::pair{Row, row}, {Line, tap * depth + k}})
          code.store(code.val(code.CreateTrunc(value, code.getInt32Ty())),
                     fieldOf(entries, count, field));
        return Vals{count + 1, found & (found - 1)};
      })[0]};
    };
    Vals count = code.loop(zero, whole, lanes, start, [&](Val k, ArrayRef<Val> before) {
      return list(code.load(vector, code.atFloat(run, k)), k, before[0]);
    });
    auto searchRest = [&] {
      Val words = code.val(code.CreateMaskedLoad(vector, code.atFloat(run, whole), llvm::Align(1),
                                                 code.laneNumbers(lanes) < depth - whole,
                                                 llvm::Constant::getNullValue(vector)));
      return list(words, whole, count[0]);
    };
    return code.choose(whole < depth, searchRest, [&] { return count; });
  };
  Vals count = code.loop(zero, taps, 1, zero, [&](Val tap, ArrayRef<Val> start) {
    return code.loop(zero, height, 1, start,
                     [&](Val row, ArrayRef<Val> before) { return searchRun(tap, row, before); });
  });
  code.store(count[0], given[5]);
}

/// Takes the entries and their count, and a strip's `panels`, `panelStride`, `sums`, `sumStride`
/// and `width`.
void emitCorrections(Code &code, ArrayRef<Val> given) {
  int64_t lanes = code.target().floatsInRegister;
  code.loop(code.word(0), given[1], 1, [&](Val number) {
    auto read = [&](Field field) {
      return code.load(code.getInt32Ty(), fieldOf(given[0], number, field));
    };
    auto index = [&](Field field) {
      return code.val(code.CreateZExt(read(field), code.getInt64Ty()));
    };
    Val left = read(Word).spread(lanes);
    Val line = code.atFloat(given[2], index(Line) * panelWidth);
    Val sums = code.atFloat(given[4], index(Row) * given[5]);
    code.loop(code.word(0), given[6], lanes, [&](Val column) {
      Val right =
          code.load(left.type(), code.atFloat(line, quotient(column, panelWidth) * given[3] +
                                                        (column & (panelWidth - 1))));
      Val place = code.atFloat(sums, column), total = code.load(left.type(), place);
      // One product alone cannot saturate.
      Val even = left & 0x00ff00ff;
      for (auto [bytes, sign] : {std::pair{even, 1}, {left ^ even, 1}, {left, -1}}) {
        Val pairs = multiplyInt8Pairs(bytes, right);
        total = addInt16Dot(total, pairs, pairs.like(sign));
      }
      code.store(total, place);
    });
  });
}

} // namespace

LargePairs::LargePairs(EmitContext &context, const Strip &strip) : context(context), strip(strip) {
  Code &code = strip.rows.code();
  int64_t most = context.target.mr * mostBlockDepth(context.target.caches) / wordsForEachEntry;
  entries = code.stackArray(code.getInt32Ty(), most * Fields);
  Val found = code.stackArray(code.getInt64Ty(), 1);
  context.callShared("pairs.search",
                     {strip.rows, strip.taps, strip.depth, strip.height, entries, found},
                     emitSearch);
  count = code.load(code.getInt64Ty(), found);
}

void LargePairs::correctSums() const {
  count.code().when(count > 0, [&] {
    context.callShared(
        "pairs.correct",
        {entries, count, strip.panels, strip.panelStride, strip.sums, strip.sumStride, strip.width},
        emitCorrections);
  });
}

} // namespace tenon::cpu
