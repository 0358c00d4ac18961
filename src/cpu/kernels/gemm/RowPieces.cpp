#include "cpu/kernels/gemm/RowPieces.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/kernels/gemm/Rounding.h"

namespace tenon::cpu {

/// A value this far below the largest of its piece has lost 11 bits.
constexpr double smallShare = 0x1p-11;

RowPieces::RowPieces(const PanelFormat &format, int64_t depth)
    : digits(format.subByte ? 2 : 1), digitBytes(2 / digits),
      length(std::gcd(std::gcd(format.groupSize, depth), 2 * shortestPiece)) {
  if (!format.subByte || format.allowsInt16)
    return;
  digits = 3;
  length = shortestPiece;
  largestInteger = 1 << (26 - format.subByte->bits);
}

Val RowPieces::at(Val first, Val k) const {
  return first.code().at(first, first.code().getInt8Ty(), quotient(k, length) * pieceBytes());
}

Val RowPieces::write(Val run, Val piece) const {
  Code &code = run.code();
  Val values = code.load(llvm::FixedVectorType::get(code.getFloatTy(), length), run);
  Val magnitudes = magnitudeBits(values);
  Val largest = atLeast(code.val(code.CreateIntMaxReduce(magnitudes)).bitcast(code.getFloatTy()),
                        smallestMagnitude);
  Val shifted = fma(values, largest.like(largestInteger) / largest, shifter);
  Val integers =
      shifted.bitcast(code.getInt32Ty()) - values.like(shifter).bitcast(code.getInt32Ty());
  if (digits == 1) {
    code.store(emitConvert(integers, DType::I32, DType::I16), piece);
  } else {
    // With 128 added to each, the digits from -128 to 127 are the bytes of one number.
    Val biased = integers + 0x808080;
    for (int64_t digit : llvm::seq(digits))
      code.store(emitConvert(biased >> (8 * digit), DType::I32, DType::I8) ^ -128,
                 code.atByte(piece, digit * length));
  }
  code.store(largest * (1 / largestInteger), code.atByte(piece, scaleOffset()));
  code.store(emitConvert(code.val(code.CreateAddReduce(integers)), DType::I32, DType::F32) * -1,
             code.atByte(piece, sumOffset()));

  auto count = [&](Val mask) {
    return intrinsic(llvm::Intrinsic::ctpop,
                     code.val(code.CreateBitCast(mask, code.getIntNTy(length))));
  };
  Val isLarge = magnitudes.bitcast(code.getFloatTy()) >= largest * smallShare;
  return (largest < INFINITY) & (count(isLarge) * 2 >= count(magnitudes > 0));
}

Val RowPieces::wordAt(Val piece, int64_t digit, int64_t offset, unsigned lanes) const {
  Code &code = piece.code();
  return code.load(code.getInt32Ty(), code.atByte(piece, (digit * length + offset) * digitBytes))
      .spread(lanes);
}

Val RowPieces::toFloats(Val piece, Val sums, const PanelReader &reader) const {
  Code &code = piece.code();
  auto field = [&](int64_t offset) {
    return code.load(code.getFloatTy(), code.atByte(piece, offset));
  };
  Val floats = emitConvert(sums, DType::I32, DType::F32);
  if (reader.zero())
    floats = fma(reader.zero(), field(sumOffset()), floats);
  return floats * field(scaleOffset());
}

} // namespace tenon::cpu
