#include "frontend/ops/Products.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {

Tensor matrixProduct(Tensor a, Tensor b) {
  check(a.rank() >= 1 && b.rank() >= 1, "a scalar has no matrix product");
  Tensor result = matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1)
    result = squeeze(result, -2);
  return b.rank() == 1 ? squeeze(result, -1) : result;
}

Tensor determinant(Tensor x) {
  checkLeastRank(x, 2);
  require(eq(x.dim(-1), x.dim(-2)), "matrices of the shape {} are not square", x.shape());
  Dim size = x.dim(-1);
  Dims batch = x.shape();
  batch.pop_back_n(2);
  Tensor matrices = widen(mergeAxes(x, 0, x.rank() - 2));
  Tensor ones = full({matrices.dim(0), 1, 1}, 1, matrices.dtype());
  Tensor rows = unsqueeze(iota(size), 1);

  auto eliminate = [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor step = state[1];
    Dim k = checkedIndex(step, size);
    Tensor candidates = where(rows >= step, abs(slice(state[2], 2, k, 1)), -1);
    Tensor best = argExtreme(Function::Max, candidates, 1, /*takeLast=*/false);
    Tensor sources = where(equal(rows, step), best, where(equal(rows, best), step, rows));
    Tensor swapped = gatherElements(state[2], broadcastTo(sources, state[2].shape()), 1);
    Tensor row = slice(swapped, 1, k, 1);
    Tensor pivot = slice(row, 2, k, 1);
    Tensor factors = where((rows > step) & ~equal(pivot, 0), slice(swapped, 2, k, 1) / pivot, 0);
    return {step + 1 < fromDim(size), step + 1, swapped - factors * row,
            state[3] * where(equal(best, step), pivot, -pivot)};
  };
  Tensor result = whileLoop({holds(gt(size, 0)), fromDim(0), matrices, ones}, eliminate)[3];
  return convert(reshape(result, batch), x.dtype());
}

} // namespace tenon
