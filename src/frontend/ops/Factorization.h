/// LU and QR factorisations of the matrices on the last two axes, in LAPACK's packed forms.

#pragma once

#include "core/Tensor.h"

namespace tenon {

struct LuFactors {
  /// `U` on and above the diagonal, and `L` below it.
  Tensor packed;
  /// For each step, the row that it swapped its own with, counted from 0.
  Tensor pivots;

  /// The row of the matrix that each row of `L U` is.
  Tensor rowOrder() const;
  /// Solves `a x = b`, or `a' x = b`.
  Tensor solve(Tensor b, bool isTransposed) const;
};
/// With partial pivoting.
LuFactors factorLu(Tensor a);

/// `Q` is the product of the Householder reflections `I - scale v v'`.
struct QrFactors {
  /// `R` on and above the diagonal, and each `v` below it, without its leading 1.
  Tensor packed;
  Tensor scales;

  /// `Q c`, or `Q' c`.
  Tensor times(Tensor c, bool isTransposed = false) const;
  /// The first `count` columns of `Q`.
  Tensor columns(Dim count) const;
};
QrFactors factorQr(Tensor a);

} // namespace tenon
