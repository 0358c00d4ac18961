/// The right operand of a `tn.dot` in panels, built from ordinary ops.

#pragma once

#include "core/ir/Ops.h"

namespace tenon::cpu {

class PackedOperand {
public:
  /// Packs `[batch..., depth, columns]` of floats, or of i8 for integer arithmetic. Panels and
  /// words are filled up with zeros. A matrix of several `parts` side by side becomes a batch of
  /// them.
  explicit PackedOperand(Tensor matrices, int64_t parts = 1);
  /// Packs a weight in as few bytes as hold it: halves, or codes of 4, 5, 6 or 8 bits
  /// with their scales and zero points. Returns nothing unless that takes less room than f32.
  static std::optional<PackedOperand> narrow(mlir::Value weight, int64_t parts);

  /// The sum over `extents` of `left(k)` times an element of a column. The depth counts through
  /// `extents` in row-major order.
  Tensor dot(ArrayRef<Dim> extents, function_ref<Tensor(Index k)> left, Index batch,
             Dim column) const;
  /// An element of a weight, as an f32 scalar.
  Tensor at(Dim depth, Dim column) const;

private:
  PackedOperand() = default;
  /// What `tn.dot` yields for the element.
  Tensors load(Index batch, Dim depth, Dim column) const;

  DotSpec spec;
  Tensor values;
  Tensor scales;
  Tensor zeros;
};

} // namespace tenon::cpu
