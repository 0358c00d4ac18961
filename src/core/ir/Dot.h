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
inline constexpr int64_t nibblesInWord = 8;

struct DotSpec {
  Algorithm algorithm = Algorithm::Gemm;
  OperandLayout layout = OperandLayout::Packed;
  Arithmetic arithmetic = Arithmetic::F32;
  /// The steps of depth that share a scale, if the right operand is a quantised weight.
  std::optional<int64_t> groupSize;
  /// Whether a byte of that weight holds two codes.
  bool isInt4 = false;
  std::optional<Interval> range;

  /// The steps of depth that lie side by side in each column of a panel.
  int64_t interleave() const { return isInt4 || arithmetic == Arithmetic::Int8 ? bytesInWord : 1; }
  /// The last axes of the index of a packed operand's element, or of the byte that holds it.
  Dims packedIndex(Dim depth, Dim column) const;
  /// The same for its scale and zero point.
  Dims groupIndex(Dim depth, Dim column) const;
  /// How far right the byte at `packedIndex` is shifted to reach a 4-bit code.
  static Dim nibbleShift(Dim depth) { return mod(floorDiv(depth, bytesInWord), 2) * 4; }
};

} // namespace tenon
