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

/// Where a field of a code lies in a column of a panel, in the byte `depth % 4` of a word.
struct CodeField {
  Dim word, shift;
};

/// Codes of 4, 5 or 6 bits. The low nibbles of eight codes fill a word: the first four in the low
/// bits of its bytes, and the others in their high bits. So a shift and a mask leave four
/// neighbours. After the nibbles of 32 codes come their other bits, in one or two words of the same
/// kind.
struct NibbleCodes {
  int64_t bits;

  /// The codes that fill whole words.
  constexpr int64_t step() const { return bits == 4 ? 8 : 32; }
  int64_t highBits() const { return bits - 4; }
  CodeField low(Dim depth) const;
  CodeField high(Dim depth) const;
};

struct DotSpec {
  Algorithm algorithm = Algorithm::Gemm;
  OperandLayout layout = OperandLayout::Packed;
  Arithmetic arithmetic = Arithmetic::F32;
  /// The steps of depth that share a scale, if the right operand is a quantised weight.
  std::optional<int64_t> groupSize;
  /// Set if that weight's codes have less than a byte each.
  std::optional<NibbleCodes> nibbles;
  std::optional<Interval> range;

  /// The steps of depth that lie side by side in each column of a panel.
  int64_t interleave() const { return nibbles || arithmetic == Arithmetic::Int8 ? bytesInWord : 1; }
  /// The last axes of the index of a packed operand's element, or of the byte with its low nibble.
  Dims packedIndex(Dim depth, Dim column) const;
  /// The same for the byte with its other bits.
  Dims highBitsIndex(Dim depth, Dim column) const;
  /// The same for its scale and zero point.
  Dims groupIndex(Dim depth, Dim column) const;
};

} // namespace tenon
