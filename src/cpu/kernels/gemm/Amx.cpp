#include "cpu/kernels/gemm/Amx.h"

#include "cpu/codegen/TileInstructions.h"
#include "cpu/kernels/gemm/Int16Blocks.h"

#include "llvm/IR/IntrinsicsX86.h"

namespace tenon::cpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;

/// The most words in a row of a tile.
constexpr int64_t tileWords = 16;
constexpr int64_t stripPanels = mostBlockColumns / panelWidth;

/// The eight tile registers. The first hold sums, the next left operands, and the rest right ones.
class Tiles {
public:
  Tiles(Code &code, int sumCount, int leftCount)
      : code(code), firstLeft(sumCount), firstRight(sumCount + leftCount) {}

  int left(int number) const { return firstLeft + number; }
  /// They take turns, since a load has to wait for the products that read its tile.
  int right(int number) const { return firstRight + number % (count - firstRight); }

  /// Gives the tiles their shapes, so that no load or store reaches beyond its operand. This clears
  /// them.
  void configure(Val height, Val depth) {
    // The places of the fields in the operand of `ldtilecfg`. Its first byte is the palette, 1.
    constexpr int64_t bytesInRowAt = 16, rowsAt = 48;
    Val fields = code.stackArray(code.getFloatTy(), tileWords);
    code.store(code.zeros(tileWords), fields);
    code.store(code.val(code.getInt8(1)), fields);
    for (int64_t tile : llvm::seq(count)) {
      Val rows = tile < firstRight ? height : depth;
      Val words = tile >= firstLeft && tile < firstRight ? depth : code.word(panelWidth);
      code.store(code.val(code.CreateTrunc(words * bytesInWord, code.getInt16Ty())),
                 code.atByte(fields, bytesInRowAt + 2 * tile));
      code.store(code.val(code.CreateTrunc(rows, code.getInt8Ty())),
                 code.atByte(fields, rowsAt + tile));
    }
    emitTileInstruction(code, Intrinsic::x86_ldtilecfg, {fields});
  }
  /// Otherwise every switch of threads would save them.
  void release() { emitTileInstruction(code, Intrinsic::x86_tilerelease, {}); }

  void clear(int tile) { emitTileInstruction(code, Intrinsic::x86_tilezero, {code.getInt8(tile)}); }
  /// Strides count words.
  void load(int tile, Val first, Val stride) {
    emitTileInstruction(code, Intrinsic::x86_tileloadd64,
                        {code.getInt8(tile), first, stride * bytesInWord});
  }
  void store(int tile, Val first, Val stride) {
    emitTileInstruction(code, Intrinsic::x86_tilestored64,
                        {code.getInt8(tile), first, stride * bytesInWord});
  }
  void multiplyAdd(Intrinsic::ID id, int sums, int leftTile, int rightTile) {
    emitTileInstruction(code, id,
                        {code.getInt8(sums), code.getInt8(leftTile), code.getInt8(rightTile)});
  }

private:
  static constexpr int count = 8;

  Code &code;
  int firstLeft;
  int firstRight;
};

/// Emits a function that all the kernels of a program share.
class AmxEmitter {
public:
  static void call(EmitContext &context, StringRef name, const Strip &strip,
                   const Prefetch &prefetch, void (AmxEmitter::*emit)()) {
    context.callShared(format("gemm.{0}.{1}x{2}", name, amxRows, mostBlockColumns),
                       {strip.rows, strip.taps, strip.depth, strip.panels, strip.panelStride,
                        strip.sums, strip.sumStride, strip.continues, strip.height, strip.width,
                        prefetch.panels, prefetch.panelBytes, prefetch.step},
                       [&](Code &code, ArrayRef<Val> given) { (AmxEmitter(code, given).*emit)(); });
  }

  void emitInt8() {
    Tiles tiles(code, stripPanels, 1);
    Val lines = strip.taps * strip.depth;
    Vals left = code.choose(
        isEqual(strip.taps, 1) & areRowsEvenlySpaced(),
        [&] { return Vals{runAt(code.word(0)), rowStride()}; }, [&] { return copyRows(); });
    auto addLines = [&](Val begin, Val end, Val depth, Val continues) {
      tiles.configure(strip.height, depth);
      code.when(continues, [&] {
        forEachPanel(
            [&](int panel) { tiles.load(panel, sumsAt(code.word(panel)), strip.sumStride); });
      });
      code.loop(begin, end, tileWords, [&](Val line) {
        tiles.load(tiles.left(0), code.atFloat(left[0], line), left[1]);
        forEachPanel([&](int panel) {
          tiles.load(tiles.right(panel), lineAt(code.word(panel), line), code.word(panelWidth));
          tiles.multiplyAdd(Intrinsic::x86_tdpbusd, panel, tiles.left(0), tiles.right(panel));
          prefetchLines(code.word(panel), line, depth);
        });
      });
      forEachPanel(
          [&](int panel) { tiles.store(panel, sumsAt(code.word(panel)), strip.sumStride); });
    };
    // The lines that are left over need tiles of another shape.
    Val whole = lines & -tileWords;
    code.when((whole > 0) | isEqual(lines, 0),
              [&] { addLines(code.word(0), whole, code.word(tileWords), strip.continues); });
    code.when(whole < lines,
              [&] { addLines(whole, lines, lines - whole, strip.continues | (whole > 0)); });
    tiles.release();
  }

  void emitInt16() {
    Tiles tiles(code, powerCount, 2);
    // The fewest steps of equal depth that cover a plane.
    Val planeWords = strip.depth >> 1;
    Val steps = code.repeat(
        atLeast(ceilQuotient(planeWords, tileWords), 1),
        [&](ArrayRef<Val> count) { return planeWords % count[0] > 0; },
        [&](ArrayRef<Val> count) { return Vals{count[0] + 1}; })[0];
    Val depth = quotient(planeWords, steps);
    steps = select(depth > 0, steps, code.word(0));
    tiles.configure(strip.height, atLeast(depth, 1));

    Val stride = rowStride();
    Val parts = code.stackArray(code.getFloatTy(), powerCount * amxRows * panelWidth);
    code.loop(code.word(0), strip.taps, 1, [&](Val block) {
      Val rows = code.atFloat(runAt(code.word(0)), block * (strip.depth + panelWidth));
      code.loop(code.word(0), ceilQuotient(strip.width, panelWidth), 1, [&](Val panel) {
        Val firstLine = block * (strip.depth + 1);
        for (int power : {Ones, Middle, Top})
          tiles.clear(power);
        code.loop(code.word(0), steps, 1, [&](Val step) {
          for (int plane : {0, 1}) {
            Val k = planeWords * plane + step * depth;
            tiles.load(tiles.left(plane), code.atFloat(rows, k), stride);
            tiles.load(tiles.right(plane), lineAt(panel, firstLine + k), code.word(panelWidth));
          }
          tiles.multiplyAdd(Intrinsic::x86_tdpbuud, Ones, tiles.left(0), tiles.right(0));
          tiles.multiplyAdd(Intrinsic::x86_tdpbusd, Middle, tiles.left(0), tiles.right(1));
          tiles.multiplyAdd(Intrinsic::x86_tdpbssd, Top, tiles.left(1), tiles.right(1));
          tiles.multiplyAdd(Intrinsic::x86_tdpbsud, Middle, tiles.left(1), tiles.right(0));
          prefetchLines(panel, block * strip.depth + step * depth * 2, depth * 2);
        });
        for (int power : {Ones, Middle, Top})
          tiles.store(power, partAt(parts, power, code.word(0)), code.word(panelWidth));
        addParts(parts, code.atFloat(rows, strip.depth), stride,
                 lineAt(panel, firstLine + strip.depth), sumsAt(panel),
                 strip.continues | (block > 0));
      });
    });
    tiles.release();
  }

private:
  /// The sums of the products of bytes that count once, 256 times and 65,536 times.
  enum Power : uint8_t { Ones, Middle, Top };
  static constexpr int powerCount = 3;

  AmxEmitter(Code &code, ArrayRef<Val> given)
      : code(code), strip{given[0], given[1], given[2], given[3], given[4],
                          given[5], given[6], given[7], given[8], given[9]},
        prefetch{given[10], given[11], {}, given[12]},
        words(llvm::FixedVectorType::get(code.getInt32Ty(), tileWords)) {}

  Val runAt(Val number) {
    return code.load(code.getPtrTy(), code.at(strip.rows, code.getPtrTy(), number));
  }
  Val lineAt(Val panel, Val line) {
    return code.atFloat(strip.panels, panel * strip.panelStride + line * panelWidth);
  }
  Val sumsAt(Val panel) { return code.atFloat(strip.sums, panel * panelWidth); }
  Val partAt(Val parts, int power, Val row) {
    return code.atFloat(parts, (row + power * amxRows) * panelWidth);
  }

  void forEachPanel(function_ref<void(int)> visit) {
    for (int panel : llvm::seq<int>(stripPanels))
      code.when(strip.width > panel * panelWidth, [&] { visit(panel); });
  }

  void prefetchLines(Val panel, Val first, Val count) {
    Val start = panel * prefetch.panelBytes + first * prefetch.step;
    code.loop(start, start + count * prefetch.step, panelRowBytes, [&](Val offset) {
      code.prefetch(code.at(prefetch.panels, code.getInt8Ty(), offset));
    });
  }

  Val bytesFromFirstRow(Val row) {
    return code.val(code.CreatePtrDiff(code.getInt8Ty(), runAt(row), runAt(code.word(0))));
  }
  /// The words from the first row to the second, if there is one.
  Val rowStride() { return bytesFromFirstRow(atMost(strip.height - 1, 1)) / bytesInWord; }

  Val areRowsEvenlySpaced() {
    Val bytes = rowStride() * bytesInWord;
    return code.loop(code.word(1), strip.height, 1, code.val(code.getTrue()),
                     [&](Val row, ArrayRef<Val> before) {
                       return Vals{before[0] & isEqual(bytesFromFirstRow(row), row * bytes)};
                     })[0];
  }

  /// A tile's rows must be evenly spaced. Joins the taps of each row in a buffer, and gives that
  /// and its stride.
  Vals copyRows() {
    // One more line keeps the rows out of each other's cache sets.
    int64_t stride = mostBlockDepth(code.target().caches) + tileWords;
    Val buffer = code.stackArray(code.getFloatTy(), amxRows * stride);
    Val whole = strip.depth & -tileWords;
    Val isInRun = code.laneNumbers(tileWords) < strip.depth - whole;
    code.loop(code.word(0), strip.taps, 1, [&](Val tap) {
      code.loop(code.word(0), strip.height, 1, [&](Val row) {
        Val run = runAt(tap * amxRows + row);
        Val copy = code.atFloat(buffer, row * stride + tap * strip.depth);
        code.loop(code.word(0), whole, tileWords, [&](Val k) {
          code.store(code.load(words, code.atFloat(run, k)), code.atFloat(copy, k));
        });
        // The next tap overwrites what this stores beyond the run.
        code.when(whole < strip.depth, [&] {
          code.store(code.val(code.CreateMaskedLoad(words, code.atFloat(run, whole), llvm::Align(1),
                                                    isInRun, llvm::Constant::getNullValue(words))),
                     code.atFloat(copy, whole));
        });
      });
    });
    return {buffer, code.word(stride)};
  }

  /// Joins the three parts of a block's sums, which may wrap around on the way, and adds them to
  /// `sums`.
  void addParts(Val parts, Val rowScales, Val stride, Val scaleLine, Val sums, Val continues) {
    llvm::Type *floats = words->getWithNewType(code.getFloatTy());
    Val columnScales = code.load(floats, scaleLine);
    auto addRows = [&](bool hasEarlier) {
      code.loop(code.word(0), strip.height, 1, [&](Val row) {
        auto part = [&](Power power) { return code.load(words, partAt(parts, power, row)); };
        Val total = part(Top) << 8;
        total = (total + part(Middle)) << 8;
        total = total + part(Ones);
        Val place = code.atFloat(sums, row * strip.sumStride);
        Val rowScale = code.load(code.getFloatTy(), code.atFloat(rowScales, row * stride));
        code.store(addBlockSums(total, rowScale, columnScales,
                                hasEarlier ? code.load(floats, place) : Val()),
                   place);
      });
      return Vals();
    };
    code.choose(continues, [&] { return addRows(true); }, [&] { return addRows(false); });
  }

  Code &code;
  Strip strip;
  Prefetch prefetch;
  llvm::Type *words;
};

} // namespace

void multiplyInt8OnAmx(EmitContext &context, const Strip &strip, const Prefetch &prefetch) {
  AmxEmitter::call(context, "u8i8_amx", strip, prefetch, &AmxEmitter::emitInt8);
}

void multiplyInt16OnAmx(EmitContext &context, const Strip &strip, const Prefetch &prefetch) {
  AmxEmitter::call(context, "i16_amx", strip, prefetch, &AmxEmitter::emitInt16);
}

} // namespace tenon::cpu
