/// The attributes of `tn.dot`, which are the contract between a lowering and a kernel.

#pragma once

#include "dim/Dim.h"
#include "dim/Interval.h"
#include "support/DType.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

#include "core/ir/Enums.h.inc"

namespace tenon {

/// The columns of a panel of a packed operand, on every target.
inline constexpr int64_t panelWidth = 16;
/// Integer kernels take a word of 32 bits from each operand at a time.
inline constexpr int64_t bytesInWord = 4;

/// Codes of 4, 5 or 6 bits. In each column of a panel, they fill the byte `depth % 4` of one word
/// after the other, from its lowest bit up. So a shift and a mask leave four neighbouring codes.
/// One that straddles two words has its low bits in the second, where they need no shift.
struct SubByteCodes {
  int64_t bits;

  /// So many codes fill whole words.
  constexpr int64_t step() const { return bits == 4 ? 8 : 32; }
  bool canStraddle() const { return 8 % bits != 0; }
  Dim firstWord(Dim depth) const { return floorDiv(firstBit(depth), 8); }
  Dim lastWord(Dim depth) const { return floorDiv(firstBit(depth) + bits - 1, 8); }
  /// Where the code starts in the byte of its first word.
  Dim shift(Dim depth) const { return mod(firstBit(depth), 8); }
  /// How many of its bits the next word has.
  Dim lowBits(Dim depth) const { return max(shift(depth) + bits - 8, 0); }

private:
  Dim firstBit(Dim depth) const { return floorDiv(depth, bytesInWord) * bits; }
};

struct DotSpec {
  Algorithm algorithm = Algorithm::Gemm;
  OperandLayout layout = OperandLayout::Packed;
  Arithmetic arithmetic = Arithmetic::F32;
  /// The steps of depth that share a scale, if the right operand is a quantised weight.
  std::optional<int64_t> groupSize;
  /// Set if that weight's codes have less than a byte each.
  std::optional<SubByteCodes> subByte;
  std::optional<Interval> range;

  /// The steps of depth that lie side by side in each column of a panel.
  int64_t interleave() const { return subByte || arithmetic == Arithmetic::Int8 ? bytesInWord : 1; }
  /// The last axes of the index of a packed operand's element, or of the byte where it starts.
  Dims packedIndex(Dim depth, Dim column) const;
  /// The same for the byte where it ends.
  Dims lastByteIndex(Dim depth, Dim column) const;
  /// The same for its scale and zero point.
  Dims groupIndex(Dim depth, Dim column) const;
};

} // namespace tenon
