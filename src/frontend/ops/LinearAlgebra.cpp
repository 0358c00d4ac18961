#include "frontend/ops/LinearAlgebra.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon {

Dim sideOf(Tensor a) {
  checkLeastRank(a, 2);
  require(eq(a.dim(-1), a.dim(-2)), "matrices of the shape {} are not square", a.shape());
  return a.dim(-1);
}

Dims batchOf(Tensor x) {
  Dims shape = x.shape();
  shape.pop_back_n(2);
  return shape;
}

Tensor withBatchOf(Tensor x, Tensor other) {
  return broadcastTo(x,
                     joined(broadcastShapes(batchOf(x), batchOf(other)), {x.dim(-2), x.dim(-1)}));
}

Tensor diagonalOf(Tensor a) {
  return generate(joined(batchOf(a), min(a.dim(-2), a.dim(-1))),
                  [&](Index index) { return a.at(joined(index, index.back())); });
}

Tensor triangleOf(Tensor a, bool isUpper, bool hasUnitDiagonal) {
  checkLeastRank(a, 2);
  Tensor rows = unsqueeze(iota(a.dim(-2)), 1);
  Tensor columns = iota(a.dim(-1));
  Tensor part = where(isUpper ? rows <= columns : rows >= columns, a, 0);
  return hasUnitDiagonal ? where(equal(rows, columns), 1, part) : part;
}

Tensors sweep(Dim size, ArrayRef<Tensor> state,
              function_ref<Tensors(Dim, ArrayRef<Tensor>)> change) {
  Tensors initial{holds(gt(size, 0)), fromDim(0)};
  llvm::append_range(initial, state);
  Tensors last = whileLoop(initial, [&](ArrayRef<Tensor> current) {
    Tensors next{current[1] + 1 < fromDim(size), current[1] + 1};
    next.append(change(checkedIndex(current[1], size), current.drop_front(2)));
    return next;
  });
  return Tensors(llvm::drop_begin(last, 2));
}

Elimination eliminate(Tensor a, Tensor b) {
  Dim size = sideOf(a);
  checkLeastRank(b, 2, "the right side");
  require(eq(b.dim(-2), size), "the matrices {} do not fit the right side {}", a.shape(),
          b.shape());
  Dims batch = broadcastShapes(batchOf(a), batchOf(b));
  auto batched = [&](Tensor x) { return broadcastTo(x, joined(batch, {size, x.dim(-1)})); };
  Tensor rows = unsqueeze(iota(size), 1);

  auto clearColumn = [&](Dim k, ArrayRef<Tensor> state) -> Tensors {
    Tensor step = fromDim(k);
    Tensor candidates = where(rows >= step, abs(slice(state[0], -1, k, 1)), -1);
    Tensor best = argExtreme(Function::Max, candidates, -2, /*takeLast=*/false);
    Tensor sources = where(equal(rows, step), best, where(equal(rows, best), step, rows));
    Tensor swapped = gatherElements(state[0], broadcastTo(sources, state[0].shape()), -2);
    Tensor pivot = slice(slice(swapped, -2, k, 1), -1, k, 1);
    Tensor row = slice(swapped, -2, k, 1) / where(equal(pivot, 0), 1, pivot);
    return {where(equal(rows, step), row, swapped - slice(swapped, -1, k, 1) * row),
            where(equal(rows, step), where(equal(best, step), pivot, -pivot), state[1])};
  };
  Tensor system = concat({batched(a), batched(b)}, -1);
  Tensors done = sweep(size, {system, full(joined(batch, {size, 1}), 0, a.dtype())}, clearColumn);
  return {squeeze(done[1], -1), slice(done[0], -1, size, b.dim(-1))};
}

Tensor solveTriangular(Tensor a, Tensor b, bool isUpper) {
  Dim size = sideOf(a);
  checkLeastRank(b, 2, "the right side");
  require(eq(b.dim(-2), size), "the matrices {} do not fit the right side {}", a.shape(),
          b.shape());
  Tensor rows = unsqueeze(iota(size), 1);
  return sweep(size, withBatchOf(b, a), [&](Dim step, ArrayRef<Tensor> state) -> Tensors {
    Dim k = isUpper ? size - 1 - step : step;
    Tensor column = slice(a, -1, k, 1);
    Tensor row = slice(state[0], -2, k, 1) / slice(column, -2, k, 1);
    Tensor isLeft = isUpper ? rows < fromDim(k) : rows > fromDim(k);
    return {where(equal(rows, fromDim(k)), row, where(isLeft, state[0] - column * row, state[0]))};
  })[0];
}

Tensor pivotsOf(Tensor a) { return eliminate(a, full({sideOf(a), 0}, 0, a.dtype())).pivots; }

Tensor determinant(Tensor a) {
  return widened(
      a, [](Tensor wide) { return squeeze(reduce(Function::Mul, pivotsOf(wide), -1), -1); });
}

Tensor cholesky(Tensor a) {
  Dim size = sideOf(a);
  Tensor columns = iota(size);
  Tensor rows = unsqueeze(columns, 1);
  Tensor factor = sweep(size, a, [&](Dim k, ArrayRef<Tensor> state) -> Tensors {
    Tensor column = slice(state[0], -1, k, 1);
    column = column / sqrt(slice(column, -2, k, 1));
    Tensor rest = where(columns > fromDim(k), state[0] - column * transposed(column), state[0]);
    return {where(equal(columns, fromDim(k)), column, rest)};
  })[0];
  return where(rows >= columns, factor, 0);
}

Tensor matrixExponential(Tensor a) {
  // Halves `a` until its norm is at most 1, where this many terms of Taylor's series are exact in
  // f64, and squares the sum as often.
  constexpr int64_t terms = 18;
  Tensor identity = withBatchOf(identityMatrix(sideOf(a), sideOf(a), a.dtype()), a);
  Tensor size = reduce(Function::Max, sum(abs(a), -1), -2);
  Tensor halvings = where((size > 1) & (size < infinity), ceil(binaryLogarithm(size)), 0);
  Tensor small = a * map(Function::Pow, {0.5, halvings});
  Tensor series = sweep(terms, identity, [&](Dim k, ArrayRef<Tensor> state) -> Tensors {
    return {identity + matmul(small, state[0]) / fromDim(terms - k, a.dtype())};
  })[0];
  Dim most = bind(convert(maximum(reduce(Function::Max, flatten(halvings), 0), 0), DType::I64));
  return sweep(most, series, [&](Dim k, ArrayRef<Tensor> state) -> Tensors {
    return {where(fromDim(k, a.dtype()) < halvings, matmul(state[0], state[0]), state[0])};
  })[0];
}

} // namespace tenon
