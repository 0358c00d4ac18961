#include "cpu/kernels/gemm/NibbleGemv.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Instructions.h"
#include "cpu/kernels/gemm/Rounding.h"

#include "llvm/Analysis/VectorUtils.h"

namespace tenon::cpu {
namespace {

constexpr int64_t shortestPiece = 32;
/// The pieces lie on the stack.
constexpr int64_t mostValues = 1 << 16;

/// How the row is rounded, for codes of `bits`. A piece of it is a run of bytes for each digit,
/// then its scale, and then minus its sum.
struct Digits {
  Digits(const PanelFormat &format, int64_t bits, int64_t depth)
      : count(format.allowsInt16 ? 2 : 3),
        length(format.allowsInt16 ? std::gcd(std::gcd(format.groupSize, depth), 2 * shortestPiece)
                                  : shortestPiece),
        largest(format.allowsInt16 ? 0x7f7f : 1 << (26 - bits)), wordsInSum(1 << (7 - bits)) {}

  int64_t scaleOffset() const { return count * length; }
  int64_t sumOffset() const { return scaleOffset() + bytesInWord; }
  int64_t pieceBytes() const { return sumOffset() + bytesInWord; }

  int64_t count;
  /// The values in a piece.
  int64_t length;
  /// The products of a piece with integers up to this fit a sum of 32 bits.
  double largest;
  /// The pairs of products of so many words of codes with a digit fit a sum of 16 bits.
  int64_t wordsInSum;
};

/// A value this far below the largest of its piece has lost 11 bits.
constexpr double smallShare = 0x1p-11;

/// Returns whether the integers can stand for the values: all are finite, and the largest does not
/// dwarf most of the others.
Val writePiece(Val run, Val piece, const Digits &digits) {
  Code &code = run.code();
  Val values = code.load(llvm::FixedVectorType::get(code.getFloatTy(), digits.length), run);
  Val magnitudes = magnitudeBits(values);
  Val largest = atLeast(code.val(code.CreateIntMaxReduce(magnitudes)).bitcast(code.getFloatTy()),
                        smallestMagnitude);
  Val shifted = fma(values, largest.like(digits.largest) / largest, shifter);
  Val integers =
      shifted.bitcast(code.getInt32Ty()) - values.like(shifter).bitcast(code.getInt32Ty());
  // With 128 added to each, the digits from -128 to 127 are the bytes of one number.
  Val biased = integers + 0x808080;
  for (int64_t digit : llvm::seq(digits.count))
    code.store(emitConvert(biased >> (8 * digit), DType::I32, DType::I8) ^ -128,
               code.atByte(piece, digit * digits.length));
  code.store(largest * (1 / digits.largest), code.atByte(piece, digits.scaleOffset()));
  code.store(emitConvert(code.val(code.CreateAddReduce(integers)), DType::I32, DType::F32) * -1,
             code.atByte(piece, digits.sumOffset()));

  auto count = [&](Val mask) {
    return intrinsic(llvm::Intrinsic::ctpop,
                     code.val(code.CreateBitCast(mask, code.getIntNTy(digits.length))));
  };
  Val isLarge = magnitudes.bitcast(code.getFloatTy()) >= largest * smallShare;
  return (largest < INFINITY) & (count(isLarge) * 2 >= count(magnitudes > 0));
}

/// The sums of a piece and the lines from `k` on.
Val sumPiece(PanelReader &reader, Val k, Val piece, const Digits &digits) {
  Code &code = k.code();
  int64_t lanes = code.target().floatsInRegister, registers = panelWidth / lanes;
  Val zero = code.val(code.getInt32(0)).spread(lanes);
  SmallVector<Vals> sums(registers, Vals(digits.count, zero)), pairs(registers, Vals(digits.count));
  for (int64_t word : llvm::seq(digits.length / bytesInWord)) {
    int64_t line = word * bytesInWord, step = line / shortestPiece * shortestPiece;
    for (int64_t part : llvm::seq(registers)) {
      Val codes = reader.readBytes(k + step, line - step, part * lanes, lanes);
      for (auto [digit, sum, pair] : llvm::enumerate(sums[part], pairs[part])) {
        Val row = code.load(code.getInt32Ty(), code.atByte(piece, digit * digits.length + line))
                      .spread(lanes);
        if (code.target().hasInt8Dot()) {
          sum = addInt8Dot(sum, codes, row);
          continue;
        }
        // Otherwise LLVM regroups the sums, and spills the row to do so.
        pair = opaque(pair ? pair + multiplyInt8Pairs(codes, row) : multiplyInt8Pairs(codes, row));
        if ((word + 1) % digits.wordsInSum == 0) {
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

/// Adds the product of a piece and the lines from `k` on to `total`.
Val addPiece(PanelReader &reader, Val k, Val piece, Val total, const Digits &digits) {
  Code &code = k.code();
  reader.fetchAhead(k, digits.length);
  Val sums = sumPiece(reader, k, piece, digits);
  Val centred =
      fma(reader.zero(), code.load(code.getFloatTy(), code.atByte(piece, digits.sumOffset())),
          emitConvert(sums, DType::I32, DType::F32));
  return fma(centred * code.load(code.getFloatTy(), code.atByte(piece, digits.scaleOffset())),
             reader.scale(), total);
}

} // namespace

int64_t mostNibbleRows(const PanelFormat &format, int64_t depth, const Target &target) {
  if (!format.nibbles || format.groupSize % shortestPiece != 0 || depth % shortestPiece != 0 ||
      !(target.isX86() || target.hasInt8Dot()))
    return 0;
  // From three digits on, several rows are faster as floats, which they widen once.
  return std::min(format.allowsInt16 ? target.mr : 1, mostValues / depth);
}

Val emitNibbleGemv(EmitContext &context, const GemvStrip &strip, const PanelFormat &format,
                   const PanelPointers &first, int64_t depth) {
  Code &caller = strip.height.code();
  Val isDone = caller.stackArray(caller.getInt8Ty(), 1);
  Digits digits(format, format.nibbles.value_or(NibbleCodes{4}).bits, depth);
  auto emitBody = [&](Code &code, const GemvStrip &strip, ArrayRef<Val> given) {
    int64_t rowBytes = depth / digits.length * digits.pieceBytes();
    Val pieces =
        code.stackArray(code.getInt8Ty(), mostNibbleRows(format, depth, context.target) * rowBytes);
    auto pieceAt = [&](Val row, Val k) {
      return code.at(pieces, code.getInt8Ty(),
                     row * rowBytes + quotient(k, digits.length) * digits.pieceBytes());
    };
    auto roundRow = [&](Val row, ArrayRef<Val> earlier) {
      Val run = strip.runOf(row);
      return code.loop(code.word(0), code.word(depth), digits.length, earlier,
                       [&](Val k, ArrayRef<Val> before) -> Vals {
                         return {before[0] &
                                 writePiece(code.atFloat(run, k), pieceAt(row, k), digits)};
                       });
    };
    Val fits = code.loop(code.word(0), strip.height, 1, code.val(code.getTrue()), roundRow)[0];
    code.store(toStorage(fits, DType::Bool), given[3]);
    code.exitIf(~fits, [&] { code.CreateRetVoid(); });

    // The rows take a panel in turn, while it is in the cache.
    auto sumPanel = [&](PanelReader &reader, Val column) {
      code.loop(code.word(0), strip.height, 1, [&](Val row) {
        auto addGroup = [&](Val begin, Val end, ArrayRef<Val> before) {
          auto add = [&](Val k, ArrayRef<Val> total) {
            return Vals{addPiece(reader, k, pieceAt(row, k), total[0], digits)};
          };
          return digits.length == format.groupSize
                     ? add(begin, before)
                     : code.loop(begin, end, digits.length, before, add);
        };
        Vals sums =
            reader.forEachGroup(code.word(0), code.word(depth), code.zeros(panelWidth), addGroup);
        code.store(sums[0], code.atFloat(strip.sums, strip.sumStride * row + column));
      });
    };
    forEachPanel(format, {given[0], given[1], given[2]}, code.word(depth), strip.width, sumPanel);
  };
  strip.callShared(context,
                   tenon::format("gemv.digits{0}.{1}.{2}", digits.count, format.name(), depth),
                   {first.values, first.zeros, first.scales, isDone}, emitBody);
  return fromStorage(caller.load(caller.getInt8Ty(), isDone), DType::Bool);
}

} // namespace tenon::cpu
