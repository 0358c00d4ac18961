/// Square matrices on the last two axes. The other axes are a batch.

#pragma once

#include "core/Tensor.h"

namespace tenon {

inline Tensor identityMatrix(Dim rows, Dim columns, DType dtype) {
  return convert(equal(unsqueeze(iota(rows), 1), iota(columns)), dtype);
}

struct Elimination {
  /// A vector for each matrix, whose product is the determinant.
  Tensor pivots;
  /// It means nothing where a pivot is 0.
  Tensor solution;
};
/// Solves `a x = b` by Gauss-Jordan elimination with partial pivoting. The batches broadcast.
Elimination eliminate(Tensor a, Tensor b);
Tensor pivotsOf(Tensor a);
Tensor determinant(Tensor a);

/// The lower triangle `l` with `l l' = a`, from the lower triangle of `a`. Its diagonal is positive
/// just if `a` is positive definite.
Tensor cholesky(Tensor a);

} // namespace tenon
