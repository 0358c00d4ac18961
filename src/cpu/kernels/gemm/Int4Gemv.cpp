#include "cpu/kernels/gemm/Int4Gemv.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Instructions.h"
#include "cpu/kernels/gemm/Rounding.h"

#include "llvm/Analysis/VectorUtils.h"

namespace tenon::cpu {
namespace {

/// This many codes of up to 15, times integers of up to 2^22, fit a sum of 32 bits. Half as many,
/// times a byte, fit one of 16.
constexpr int64_t pieceLength = 32;
constexpr double largestInteger = 1 << 22;
constexpr int64_t digits = 3;
/// A piece of the row is a run of bytes for each digit, then its scale, and then minus its sum.
constexpr int64_t scaleOffset = digits * pieceLength;
constexpr int64_t sumOffset = scaleOffset + sizeof(float);
constexpr int64_t pieceBytes = sumOffset + sizeof(float);
/// The pieces lie on the stack.
constexpr int64_t longestRow = 1 << 15;

/// A value this far below the largest of its piece keeps under 11 bits.
constexpr double smallShare = 0x1p-11;

/// Returns whether the integers can stand for the values: all are finite, and the largest does not
/// dwarf most of the others.
Val writePiece(Val run, Val piece) {
  Code &code = run.code();
  Val values = code.load(llvm::FixedVectorType::get(code.getFloatTy(), pieceLength), run);
  Val magnitudes = magnitudeBits(values);
  Val largest = atLeast(code.val(code.CreateIntMaxReduce(magnitudes)).bitcast(code.getFloatTy()),
                        smallestMagnitude);
  Val shifted = fma(values, largest.like(largestInteger) / largest, shifter);
  Val integers =
      shifted.bitcast(code.getInt32Ty()) - values.like(shifter).bitcast(code.getInt32Ty());
  // With 128 added to each, the digits from -128 to 127 are the bytes of one number.
  Val biased = integers + 0x808080;
  for (int64_t digit : llvm::seq(digits))
    code.store(emitConvert(biased >> (8 * digit), DType::I32, DType::I8) ^ -128,
               code.atByte(piece, digit * pieceLength));
  code.store(largest * (1 / largestInteger), code.atByte(piece, scaleOffset));
  code.store(emitConvert(code.val(code.CreateAddReduce(integers)), DType::I32, DType::F32) * -1,
             code.atByte(piece, sumOffset));

  auto count = [&](Val mask) {
    return intrinsic(llvm::Intrinsic::ctpop, code.val(code.CreateBitCast(mask, code.getInt32Ty())));
  };
  Val isLarge = magnitudes.bitcast(code.getFloatTy()) >= largest * smallShare;
  return (largest < INFINITY) & (count(isLarge) * 2 >= count(magnitudes > 0));
}

/// The sums of a piece with as many columns as a register holds, whose codes start at `words`.
Val sumPiece(Val words, Val piece) {
  Code &code = words.code();
  unsigned lanes = code.target().floatsInRegister;
  auto *type = llvm::FixedVectorType::get(code.getInt32Ty(), lanes);
  Val zero = code.val(llvm::Constant::getNullValue(type));
  bool inPairs = !code.target().hasInt8Dot();
  Val total;
  for (int64_t digit : llvm::reverse(llvm::seq(digits))) {
    Val sum;
    for (int64_t k = 0; k < pieceLength; k += 4) {
      Val both = code.load(type, code.atFloat(words, code.word(k / nibblesInWord * panelWidth)));
      Val codes = (k % nibblesInWord == 0 ? both : both >> 4) & 0x0f0f0f0f;
      Val row =
          code.load(code.getInt32Ty(), code.atByte(piece, digit * pieceLength + k)).spread(lanes);
      if (!inPairs)
        sum = addInt8Dot(sum ? sum : zero, codes, row);
      else
        sum = sum ? sum + multiplyInt8Pairs(codes, row) : multiplyInt8Pairs(codes, row);
    }
    if (inPairs)
      sum = addInt16Dot(zero, sum, sum.like(1));
    total = total ? (total << 8) + sum : sum;
  }
  return total;
}

/// Adds the product of a piece and the lines from `k` on to `total`.
Val addPiece(PanelReader &reader, Val k, Val piece, Val total) {
  Code &code = k.code();
  reader.fetchAhead(k, pieceLength);
  SmallVector<llvm::Value *> parts;
  for (int64_t column = 0; column < panelWidth; column += code.target().floatsInRegister)
    parts.push_back(sumPiece(code.atFloat(reader.lineAt(k), code.word(column)), piece));
  Val sums = code.val(parts.size() > 1 ? llvm::concatenateVectors(code, parts) : parts.front());
  Val centred = fma(reader.zero(), code.load(code.getFloatTy(), code.atByte(piece, sumOffset)),
                    emitConvert(sums, DType::I32, DType::F32));
  return fma(centred * code.load(code.getFloatTy(), code.atByte(piece, scaleOffset)),
             reader.scale(), total);
}

} // namespace

bool suitsInt4Gemv(const PanelFormat &format, int64_t depth, const Target &target) {
  return format.isInt4 && format.groupSize % pieceLength == 0 && depth % pieceLength == 0 &&
         depth <= longestRow && (target.isX86() || target.hasInt8Dot());
}

Val emitInt4Gemv(EmitContext &context, const PanelFormat &format, const PanelPointers &first,
                 Val run, int64_t depth, Val width, Val sums) {
  Val isDone = run.code().stackArray(run.code().getInt8Ty(), 1);
  auto emitBody = [&](Code &code, ArrayRef<Val> given) {
    Val run = given[3], width = given[4], sums = given[5];
    Val pieces = code.stackArray(code.getInt8Ty(), depth / pieceLength * pieceBytes);
    auto pieceAt = [&](Val k) {
      return code.at(pieces, code.getInt8Ty(), quotient(k, pieceLength) * pieceBytes);
    };
    Val fits = code.loop(code.word(0), code.word(depth), pieceLength, code.val(code.getTrue()),
                         [&](Val k, ArrayRef<Val> before) -> Vals {
                           return {before[0] & writePiece(code.atFloat(run, k), pieceAt(k))};
                         })[0];
    code.store(toStorage(fits, DType::Bool), given[6]);
    code.exitIf(~fits, [&] { code.CreateRetVoid(); });

    Val zero = code.zeros(panelWidth);
    forEachPanel(
        format, {given[0], given[1], given[2]}, code.word(depth), width,
        [&](PanelReader &reader, Val column) {
          auto addGroup = [&](Val begin, Val end, ArrayRef<Val> before) {
            return code.loop(begin, end, pieceLength, before, [&](Val k, ArrayRef<Val> total) {
              return Vals{addPiece(reader, k, pieceAt(k), total[0])};
            });
          };
          code.store(reader.forEachGroup(code.word(0), code.word(depth), zero, addGroup)[0],
                     code.atFloat(sums, column));
        });
  };
  context.callShared(tenon::format("gemv.int4.{0}.{1}", format.name(), depth),
                     {first.values, first.zeros, first.scales, run, width, sums, isDone}, emitBody);
  return fromStorage(run.code().load(run.code().getInt8Ty(), isDone), DType::Bool);
}

} // namespace tenon::cpu
