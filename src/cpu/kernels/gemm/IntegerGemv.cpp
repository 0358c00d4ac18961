#include "cpu/kernels/gemm/IntegerGemv.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Instructions.h"
#include "cpu/kernels/gemm/RowPieces.h"

#include "llvm/Analysis/VectorUtils.h"

namespace tenon::cpu {
namespace {

/// The pieces lie on the stack.
constexpr int64_t mostValues = 1 << 16;
/// The sums of so many pieces become floats together. On Zen 3, a few float instructions among
/// integer ones cost twice their time. With more pieces, the memory would be idle meanwhile.
constexpr int64_t piecesInChunk = 4;

/// The sums of a piece and the lines of sub-byte codes from `k` on.
Val sumSubByteCodes(PanelReader &reader, int64_t bits, Val k, Val piece, const RowPieces &pieces) {
  Code &code = k.code();
  int64_t lanes = code.target().floatsInRegister, registers = panelWidth / lanes;
  // The pairs of products of so many words of codes with a digit fit a sum of 16 bits.
  int64_t wordsInSum = 1 << (7 - bits);
  Val zero = code.val(code.getInt32(0)).spread(lanes);
  SmallVector<Vals> sums(registers, Vals(pieces.digits, zero)),
      pairs(registers, Vals(pieces.digits));
  for (int64_t word : llvm::seq(pieces.length / bytesInWord)) {
    int64_t line = word * bytesInWord;
    for (int64_t part : llvm::seq(registers)) {
      Val codes = reader.readBytes(k, line, part * lanes, lanes);
      for (auto [digit, sum, pair] : llvm::enumerate(sums[part], pairs[part])) {
        Val row = pieces.wordAt(piece, static_cast<int64_t>(digit), line, lanes);
        if (code.target().hasInt8Dot()) {
          sum = addInt8Dot(sum, codes, row);
          continue;
        }
        // Otherwise LLVM regroups the sums, and spills the row to do so.
        pair = opaque(pair ? pair + multiplyInt8Pairs(codes, row) : multiplyInt8Pairs(codes, row));
        if ((word + 1) % wordsInSum == 0) {
          // The multiplication shifts the second digit for free.
          Val &own = digit == 1 ? sums[part][0] : sum;
          own = addInt16Dot(own, pair, pair.like(digit == 1 ? 256 : 1));
          pair = {};
        }
      }
    }
  }
  SmallVector<llvm::Value *> parts;
  for (Vals &own : sums) {
    Val total = own.pop_back_val();
    for (Val sum : llvm::reverse(own))
      total = (total << 8) + sum;
    parts.push_back(total);
  }
  return code.val(parts.size() > 1 ? llvm::concatenateVectors(code, parts) : parts.front());
}

/// The same for bytes, with AVX2. That interleaves two lines within each half of a register, so
/// the columns are put in order only at the end.
Val sumBytes(PanelReader &reader, Val k, Val piece, const RowPieces &pieces) {
  constexpr int lanes = panelWidth / 2;
  constexpr std::array<int, lanes> columns[] = {{0, 1, 2, 3, 8, 9, 10, 11},
                                                {4, 5, 6, 7, 12, 13, 14, 15}};
  Code &code = k.code();
  Vals sums(2, code.val(code.getInt32(0)).spread(lanes));
  for (int64_t line = 0; line < pieces.length; line += 2) {
    Val first = opaque(reader.readInt16(k, line)), second = opaque(reader.readInt16(k, line + 1));
    for (auto [sum, own] : llvm::zip_equal(sums, columns)) {
      SmallVector<int> pairs;
      for (int column : own)
        pairs.append({column, column + 2 * lanes});
      sum = opaque(addInt16Dot(sum, code.val(code.CreateShuffleVector(first, second, pairs)),
                               pieces.wordAt(piece, 0, line, lanes)));
    }
  }
  // Swapping the middle quarters undoes itself.
  return code.val(code.CreateShuffleVector(
      sums[0], sums[1], llvm::to_vector(llvm::concat<const int>(columns[0], columns[1]))));
}

/// Writes the `sums` of a rounded row and one or two panels: `lower`, and each `half` after it.
struct PanelSums {
  void emit(Val row, Val sums) {
    Code &code = row.code();
    Val zeros = code.zeros(panelWidth);
    Val integers = code.stackArray(code.getInt32Ty(), piecesInChunk * mostStreams * panelWidth);
    forEachStream([&](PanelReader &, Val panel, Val) {
      code.store(zeros, code.atFloat(sums, panel * panelWidth));
    });
    int64_t chunk = piecesInChunk * pieces.length;
    code.loop(code.word(0), code.word(depth), chunk, [&](Val begin) {
      Val end = atMost(begin + chunk, depth);
      auto placeOf = [&](Val k, Val stream) {
        Val number = quotient(k - begin, pieces.length) * mostStreams + stream;
        return code.atFloat(integers, number * panelWidth);
      };
      code.loop(begin, end, pieces.length, [&](Val k) {
        forEachStream([&](PanelReader &reader, Val, Val stream) {
          reader.fetchAhead(k, pieces.length, mostStreams);
          Val piece = pieces.at(row, k);
          code.store(format.subByte
                         ? sumSubByteCodes(reader, format.subByte->bits, k, piece, pieces)
                         : sumBytes(reader, k, piece, pieces),
                     placeOf(k, stream));
        });
      });
      forEachStream([&](PanelReader &reader, Val panel, Val stream) {
        auto add = [&](Val k, ArrayRef<Val> total) {
          reader.startGroup(quotient(k, format.groupSize));
          Val own = code.load(zeros.typeWith(code.getInt32Ty()), placeOf(k, stream));
          return Vals{
              fma(pieces.toFloats(pieces.at(row, k), own, reader), reader.scale(), total[0])};
        };
        Val total = code.atFloat(sums, panel * panelWidth);
        code.store(code.loop(begin, end, pieces.length, code.load(zeros.type(), total), add)[0],
                   total);
      });
    });
  }

  /// A loop, since LLVM would share the row between unrolled panels, and spill it.
  void forEachStream(function_ref<void(PanelReader &, Val panel, Val stream)> visit) {
    Code &code = lower.code();
    auto isLeft = [&](ArrayRef<Val> state) { return state[0] < panels; };
    code.repeat({lower, code.word(0)}, isLeft, [&](ArrayRef<Val> state) {
      PanelReader reader(format, PanelReader(format, first).after(code.word(depth), state[0]));
      visit(reader, state[0], state[1]);
      return Vals{state[0] + half, state[1] + 1};
    });
  }

  const PanelFormat &format;
  const RowPieces &pieces;
  int64_t depth;
  PanelPointers first;
  Val panels, half, lower;
};

} // namespace

int64_t mostIntegerRows(const PanelFormat &format, int64_t depth, const Target &target) {
  if (!format.scales || format.groupSize % shortestPiece != 0 || depth % shortestPiece != 0)
    return 0;
  // Several rows share the work of widening, so floats soon win against the slower forms. So they
  // do with AVX-512, which widens a whole line of bytes at once.
  int64_t most = format.allowsInt16 && target.level == Target::Level::X86V3;
  if (format.subByte && (target.isX86() || target.hasInt8Dot()))
    most = format.allowsInt16 ? target.mr : 1;
  return std::min(most, mostValues / depth);
}

Val emitIntegerGemv(EmitContext &context, const GemvStrip &strip, const PanelFormat &format,
                    const PanelPointers &first, int64_t depth) {
  Code &caller = strip.height.code();
  Val isDone = caller.stackArray(caller.getInt8Ty(), 1);
  RowPieces pieces(format, depth);
  auto emitBody = [&](Code &code, const GemvStrip &strip, ArrayRef<Val> given) {
    int64_t most = mostIntegerRows(format, depth, context.target);
    Val rounded = code.stackArray(code.getInt8Ty(), pieces.bytesFor(most * depth));
    auto rowAt = [&](Val row) {
      return code.at(rounded, code.getInt8Ty(), row * pieces.bytesFor(depth));
    };
    auto roundRow = [&](Val row, ArrayRef<Val> earlier) {
      Val run = strip.runOf(row);
      auto roundPiece = [&](Val k, ArrayRef<Val> fits) {
        return Vals{fits[0] & pieces.write(code.atFloat(run, k), pieces.at(rowAt(row), k))};
      };
      return code.loop(code.word(0), code.word(depth), pieces.length, earlier, roundPiece);
    };
    Val fits = code.loop(code.word(0), strip.height, 1, code.val(code.getTrue()), roundRow)[0];
    code.store(toStorage(fits, DType::Bool), given[3]);
    code.exitIf(~fits, [&] { code.CreateRetVoid(); });

    Val panels = ceilQuotient(strip.width, panelWidth), half = ceilQuotient(panels, mostStreams);
    code.loop(code.word(0), half, 1, [&](Val lower) {
      PanelSums sums{format, pieces, depth, {given[0], given[1], given[2]}, panels, half, lower};
      // The rows take the panels in turn, while those are in the cache.
      code.loop(code.word(0), strip.height, 1, [&](Val row) {
        sums.emit(rowAt(row), code.atFloat(strip.sums, strip.sumStride * row));
      });
    });
  };
  strip.callShared(context,
                   tenon::format("gemv.digits{0}.{1}.{2}", pieces.digits, format.name(), depth),
                   {first.values, first.zeros, first.scales, isDone}, emitBody);
  return fromStorage(caller.load(caller.getInt8Ty(), isDone), DType::Bool);
}

} // namespace tenon::cpu
