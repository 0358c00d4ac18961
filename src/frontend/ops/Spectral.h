/// Singular values and eigenvalues of the f64 matrices on the last two axes, which must be finite.
/// The sign of each vector is arbitrary.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// `left * diag(values) * right'`, with the values in descending order.
struct Svd {
  Tensor left;
  Tensor values;
  Tensor right;
};
/// With `isFull`, both sets of vectors are square.
Svd singularDecomposition(Tensor a, bool isFull = false);
Tensor singularValues(Tensor a);

/// `vectors * diag(values) * vectors'`, with the values in ascending order.
struct Eigensystem {
  Tensor values;
  Tensor vectors;
};
/// Of the symmetric matrix that has the upper or the lower triangle of `a`.
Eigensystem symmetricEigensystem(Tensor a, bool isUpper = false);

} // namespace tenon
