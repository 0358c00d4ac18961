/// Matrices on the last two axes. The other axes are a batch.

#pragma once

#include "core/Tensor.h"

namespace tenon {

inline Tensor identityMatrix(Dim rows, Dim columns, DType dtype) {
  return convert(equal(unsqueeze(iota(rows), 1), iota(columns)), dtype);
}

/// Requires square matrices.
Dim sideOf(Tensor a);
Dims batchOf(Tensor x);
/// `x` for each matrix of its batch broadcast with that of `other`.
Tensor withBatchOf(Tensor x, Tensor other);
/// A vector for each matrix.
Tensor diagonalOf(Tensor a);
/// `a` with zeros outside its upper or lower triangle.
Tensor triangleOf(Tensor a, bool isUpper, bool hasUnitDiagonal = false);

/// Replaces `state` by `change(k, state)` for each `k` below `size`.
Tensors sweep(Dim size, ArrayRef<Tensor> state,
              function_ref<Tensors(Dim, ArrayRef<Tensor>)> change);

struct Elimination {
  /// A vector for each matrix, whose product is the determinant.
  Tensor pivots;
  /// It means nothing where a pivot is 0.
  Tensor solution;
};
/// Solves `a x = b` by Gauss-Jordan elimination with partial pivoting. The batches broadcast.
Elimination eliminate(Tensor a, Tensor b);
/// Solves `a x = b` by substitution, and reads only one triangle of `a`. The batches broadcast.
Tensor solveTriangular(Tensor a, Tensor b, bool isUpper);
Tensor pivotsOf(Tensor a);
Tensor determinant(Tensor a);

/// The lower triangle `l` with `l l' = a`, from the lower triangle of `a`. Its diagonal is positive
/// just if `a` is positive definite.
Tensor cholesky(Tensor a);

Tensor matrixExponential(Tensor a);

} // namespace tenon
