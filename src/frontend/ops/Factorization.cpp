#include "frontend/ops/Factorization.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/LinearAlgebra.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

Tensor rowNumbers(Tensor a) { return unsqueeze(iota(a.dim(-2)), 1); }

/// `sources` is a column for each matrix.
Tensor takeRows(Tensor a, Tensor sources) {
  return gatherElements(a, broadcastTo(sources, a.shape()), -2);
}

Tensor swapRows(Tensor a, Dim row, Tensor other) {
  Tensor rows = rowNumbers(a);
  return takeRows(
      a, where(equal(rows, fromDim(row)), other, where(equal(rows, other), fromDim(row), rows)));
}

/// Reflects the columns of `c` by the `k`th reflection, whose vector ends as `column` does.
Tensor reflect(Tensor c, Dim k, Tensor column, Tensor scale) {
  Tensor rows = rowNumbers(c);
  Tensor vector = where(rows > fromDim(k), column, convert(equal(rows, fromDim(k)), c.dtype()));
  return c - scale * vector * sum(vector * c, -2);
}

} // namespace

LuFactors factorLu(Tensor a) {
  checkLeastRank(a, 2);
  Dim steps = min(a.dim(-2), a.dim(-1));
  auto clearColumn = [&](Dim k, ArrayRef<Tensor> state) -> Tensors {
    Tensor rows = rowNumbers(a);
    Tensor columns = iota(a.dim(-1));
    Tensor step = fromDim(k);
    Tensor candidates = where(rows >= step, abs(slice(state[0], -1, k, 1)), -1);
    Tensor best = argExtreme(Function::Max, candidates, -2, /*takeLast=*/false);
    Tensor swapped = swapRows(state[0], k, best);
    Tensor row = slice(swapped, -2, k, 1);
    Tensor pivot = slice(row, -1, k, 1);
    Tensor factors = slice(swapped, -1, k, 1) / where(equal(pivot, 0), 1, pivot);
    Tensor below = where(equal(columns, step), factors, swapped - factors * row);
    return {where((rows > step) & (columns >= step), below, swapped),
            where(equal(iota(steps), step), squeeze(best, -1), state[1])};
  };
  Tensors done = sweep(steps, {a, full(joined(batchOf(a), steps), 0, DType::I64)}, clearColumn);
  return {done[0], done[1]};
}

Tensor LuFactors::rowOrder() const {
  checkLeastRank(packed, 2);
  Dim steps = min(packed.dim(-2), packed.dim(-1));
  Tensor swaps = unsqueeze(withShape(pivots, joined(batchOf(packed), steps)), -1);
  Tensor order = withBatchOf(rowNumbers(packed), packed);
  return squeeze(sweep(steps, order,
                       [&](Dim k, ArrayRef<Tensor> state) -> Tensors {
                         return {swapRows(state[0], k, slice(swaps, -2, k, 1))};
                       })[0],
                 -1);
}

Tensor LuFactors::solve(Tensor b, bool isTransposed) const {
  checkLeastRank(b, 2, "the right side");
  b = withBatchOf(withShape(b, replaced(b.shape(), b.rank() - 2, sideOf(packed))), packed);
  Tensor lower = triangleOf(packed, /*isUpper=*/false, /*hasUnitDiagonal=*/true);
  Tensor order = unsqueeze(rowOrder(), -1);
  if (!isTransposed)
    return solveTriangular(packed, solveTriangular(lower, takeRows(b, order), false), true);
  Tensor x =
      solveTriangular(transposed(lower), solveTriangular(transposed(packed), b, false), true);
  return scatterElements(x, broadcastTo(order, x.shape()), x, -2, Combine::Replace);
}

QrFactors factorQr(Tensor a) {
  checkLeastRank(a, 2);
  Dim steps = min(a.dim(-2), a.dim(-1));
  auto clearColumn = [&](Dim k, ArrayRef<Tensor> state) -> Tensors {
    Tensor rows = rowNumbers(a);
    Tensor columns = iota(a.dim(-1));
    Tensor step = fromDim(k);
    Tensor column = slice(state[0], -1, k, 1);
    Tensor head = slice(column, -2, k, 1);
    Tensor tail = where(rows > step, column, 0);
    // The squares of the tail itself may overflow or vanish.
    Tensor largest = reduce(Function::Max, abs(tail), -2);
    Tensor isClear = equal(largest, 0);
    Tensor length = hypotenuse(head, largest * sqrt(sum(square(tail / largest), -2)));
    // The sign that avoids cancellation, which is also LAPACK's.
    Tensor diagonal = where(isClear, head, where(head < 0, length, -length));
    Tensor scale = where(isClear, 0, (diagonal - head) / diagonal);
    Tensor vector = where(isClear, 0, tail / (head - diagonal));
    Tensor stored = where(rows > step, vector, where(rows < step, column, diagonal));
    return {where(columns > step, reflect(state[0], k, vector, scale),
                  where(columns < step, state[0], stored)),
            where(equal(iota(steps), step), squeeze(scale, -1), state[1])};
  };
  Tensors done = sweep(steps, {a, full(joined(batchOf(a), steps), 0, a.dtype())}, clearColumn);
  return {done[0], done[1]};
}

Tensor QrFactors::times(Tensor c, bool isTransposed) const {
  checkLeastRank(packed, 2);
  checkLeastRank(c, 2);
  Dim steps = scales.dim(-1);
  for (Condition fits :
       {le(steps, min(packed.dim(-2), packed.dim(-1))), eq(c.dim(-2), packed.dim(-2))})
    require(fits, "{} reflections in {} do not fit {}", steps, packed.shape(), c.shape());
  Tensor factors = unsqueeze(withShape(scales, joined(batchOf(packed), steps)), -1);
  return sweep(steps, withBatchOf(c, packed), [&](Dim step, ArrayRef<Tensor> state) -> Tensors {
    Dim k = isTransposed ? step : steps - 1 - step;
    return {reflect(state[0], k, slice(packed, -1, k, 1), slice(factors, -2, k, 1))};
  })[0];
}

Tensor QrFactors::columns(Dim count) const {
  return times(identityMatrix(packed.dim(-2), count, packed.dtype()));
}

} // namespace tenon
