/// All of these use the one-sided Jacobi method, which rotates pairs of columns until all are
/// orthogonal. Its steps are the same for every matrix of a batch.

#include "frontend/ops/Spectral.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Factorization.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/LinearAlgebra.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

/// The method converges quadratically, mostly within ten sweeps.
constexpr int mostSweeps = 60;
/// Against a largest element of 1, a smaller product of two columns is only rounding errors.
constexpr double negligibleProduct = 1e-60;

/// A positive number for each matrix, by which its elements can be divided so that no square
/// overflows.
Tensor magnitudeOf(Tensor a) {
  checkLeastRank(a, 2);
  Tensor largest = reduce(Function::Max, abs(a), {-2, -1});
  Tensor isFaulty = reduce(Function::Max, flatten(~(largest < infinity)), 0);
  require(eq(bind(isFaulty), 0), "a matrix has an element that is not finite");
  return where(largest > 0, largest, 1);
}

/// Rotates the rows `i` and `round - i` of `x`, so that their first `length` elements become
/// orthogonal. Also returns whether any were not.
Tensors rotatePairs(Tensor x, Dim length, Dim round) {
  Dim count = x.dim(-2);
  Tensor own = iota(count);
  Tensor partners = fromDim(round) - own + where(own > fromDim(round), fromDim(count), 0);
  Tensor others = gather(x, partners, -2);
  Tensor size = sum(square(slice(x, -1, 0, length)), -1);
  Tensor otherSize = gather(size, partners, -2);
  Tensor product = sum(slice(x, -1, 0, length) * slice(others, -1, 0, length), -1);
  Tensor noise = sqrt(fromDim(length, DType::F64)) * std::numeric_limits<double>::epsilon();
  Tensor turns = unsqueeze(own < partners, 1) &
                 (abs(product) > maximum(noise * sqrt(size * otherSize), negligibleProduct));
  Tensor ratio = (otherSize - size) / (2 * product);
  Tensor tangent = 1 / (abs(ratio) + sqrt(1 + square(ratio)));
  tangent = where(turns, where(ratio < 0, -tangent, tangent), 0);
  // The first of a pair has chosen the angle for both.
  tangent = tangent - gather(tangent, partners, -2);
  Tensor cosine = 1 / sqrt(1 + square(tangent));
  return {cosine * x - cosine * tangent * others,
          squeeze(reduce(Function::Max, flatten(turns), 0), 0)};
}

/// Rotates the rows of `x` until their first `length` elements are orthogonal.
Tensor orthogonalizeRows(Tensor x, Dim length) {
  Tensor no = scalar(0, DType::Bool);
  return whileLoop({~no, scalar(1, DType::I64), x}, [&](ArrayRef<Tensor> outer) -> Tensors {
    Tensors swept = sweep(x.dim(-2), {outer[2], no}, [&](Dim round, ArrayRef<Tensor> inner) {
      Tensors next = rotatePairs(inner[0], length, round);
      return Tensors{next[0], next[1] | inner[1]};
    });
    return {swept[1] & (outer[1] < mostSweeps), outer[1] + 1, swept[0]};
  })[2];
}

/// The orthogonal `r` for which the rows of `r x` are orthogonal.
Tensor rotationFor(Tensor x) {
  Dim count = x.dim(-2);
  Tensor both = concat({x, withBatchOf(identityMatrix(count, count, x.dtype()), x)}, -1);
  return slice(orthogonalizeRows(both, x.dim(-1)), -1, x.dim(-1), count);
}

Tensor sortedBy(Tensor x, Tensor keys, int64_t axis, bool largestFirst) {
  Tensor order = sortedPositions(keys, axis, keys.dim(axis), largestFirst);
  return gatherElements(x, broadcastTo(order, x.shape()), axis);
}

Tensor rowLengths(Tensor x) { return sqrt(sum(square(x), -1)); }

Tensor withSides(Tensor x, Dim rows, Dim columns) {
  return withShape(x, joined(batchOf(x), {rows, columns}));
}

/// `a` or its transpose, whichever has fewer rows.
Tensor lyingFlat(Tensor a) {
  Dim m = a.dim(-2);
  Dim n = a.dim(-1);
  Tensors flat =
      ifElse(holds(lt(m, n)), [&] { return Tensors{a}; }, [&] { return Tensors{transposed(a)}; });
  return withSides(flat[0], min(m, n), max(m, n));
}

} // namespace

Tensor singularValues(Tensor a) {
  Tensor magnitude = magnitudeOf(a);
  Tensor flat = lyingFlat(a / magnitude);
  Tensor values = squeeze(rowLengths(orthogonalizeRows(flat, flat.dim(-1))) * magnitude, -1);
  return sortedBy(values, values, -1, /*largestFirst=*/true);
}

Svd singularDecomposition(Tensor a, bool isFull) {
  Tensor magnitude = magnitudeOf(a);
  Tensor flat = lyingFlat(a / magnitude);
  Tensor rotation = rotationFor(flat);
  Tensor rows = matmul(rotation, flat);
  Tensor lengths = rowLengths(rows);
  auto sorted = [&](Tensor x) { return sortedBy(x, lengths, -2, /*largestFirst=*/true); };
  // Unlike dividing by the lengths, QR also gives vectors for the singular values that are 0.
  QrFactors factors = factorQr(transposed(sorted(rows)));
  Tensor longer = factors.columns(flat.dim(isFull ? -1 : -2));
  Tensor shorter = transposed(sorted(rotation));
  shorter = where(unsqueeze(diagonalOf(factors.packed), -2) < 0, -shorter, shorter);

  Dim m = a.dim(-2);
  Dim n = a.dim(-1);
  Tensors sides = ifElse(
      holds(lt(m, n)), [&] { return Tensors{shorter, longer}; },
      [&] { return Tensors{longer, shorter}; });
  return {withSides(sides[0], m, isFull ? m : min(m, n)), squeeze(sorted(lengths) * magnitude, -1),
          withSides(sides[1], n, isFull ? n : min(m, n))};
}

Eigensystem symmetricEigensystem(Tensor a, bool isUpper) {
  Dim size = sideOf(a);
  Tensor isLower = unsqueeze(iota(size), 1) > iota(size);
  a = isUpper ? where(isLower, transposed(a), a) : where(isLower, a, transposed(a));
  Tensor magnitude = magnitudeOf(a);
  a = a / magnitude;
  // The shift makes it positive definite, and so its singular vectors are its eigenvectors.
  Tensor shift = 2 * sqrt(sum(square(a), {-2, -1}));
  Tensor vectors = rotationFor(a + shift * identityMatrix(size, size, a.dtype()));
  Tensor values = sum(matmul(vectors, a) * vectors, -1) * magnitude;
  auto sorted = [&](Tensor x) { return sortedBy(x, values, -2, /*largestFirst=*/false); };
  return {squeeze(sorted(values), -1), transposed(sorted(vectors))};
}

} // namespace tenon
