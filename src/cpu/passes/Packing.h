/// The forms in which a contraction's kernel reads its operands, built from ordinary ops.

#pragma once

#include "core/ir/Ops.h"
#include "dim/Joined.h"

namespace tenon::cpu {

/// How many elements of `dtype` a kernel takes at once: one float, or four bytes.
int64_t elementsInWord(DType dtype);

/// `[batch..., depth, columns]` as `[batch..., panel, word, panelWidth, element]`, filled up with
/// zeros. Floats lack the last axis.
Tensor pack(Tensor matrices);
Tensor loadPacked(Tensor panels, Index batch, Dim depth, Dim column);

inline constexpr int64_t nibblesInWord = 8;

/// A `[depth, columns]` weight in panels, in as few bytes as hold it: floats of 32 or 16 bits, or
/// codes of 8 or 4 bits with their zero points and scales.
class PackedWeight {
public:
  /// Returns nothing unless `weight` is a constant that takes less room than f32.
  static std::optional<PackedWeight> narrow(mlir::Value weight);

  /// The f32 scalar, in the form that `storageOfRight` reads back.
  Tensor at(Dim depth, Dim column) const;

private:
  Tensor values;
  Tensor zeros;
  Tensor scales;
  int64_t groupSize = 0;
  bool isInNibbles = false;
};

} // namespace tenon::cpu
