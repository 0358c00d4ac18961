/// Determinants, inverses, linear systems, and the matrix exponential.

#include "frontend/ops/LinearAlgebra.h"

#include "frontend/aten/Matrices.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

Tensor identityLike(Tensor x) { return identityMatrix(x.dim(-1), x.dim(-1), x.dtype()); }

Tensors invert(const Call &call) {
  Elimination result = eliminate(doublesAt(call, 0), identityLike(doublesAt(call, 0)));
  return {result.solution, firstFault(equal(result.pivots, 0))};
}

/// `a x = b` if `isLeft`, and else `x a = b`.
Tensor solveFrom(bool isLeft, Tensor a, Tensor b) {
  return isLeft ? eliminate(a, b).solution
                : transposed(eliminate(transposed(a), transposed(b)).solution);
}

Tensors solve(const Call &call) {
  Tensor a = doublesAt(call, 0);
  Tensor b = doublesAt(call, 1);
  bool isLeft = call.flag(2, true);
  bool isVector = b.rank() == 1;
  if (!isVector && b.rank() + 1 == a.rank()) {
    // PyTorch tells vectors from matrices by their sizes.
    Dim fits = 1;
    for (int64_t axis : llvm::seq(b.rank()))
      fits = min(fits, indicate(eq(b.dim(axis), a.dim(axis))));
    isVector = call.declaredRank == b.rank() || proves(eq(fits, 1));
    require(eq(fits, isVector ? 1 : 0), "{} and {} would give another rank than was compiled",
            a.shape(), b.shape());
  }
  Tensor x =
      isVector ? squeeze(solveFrom(isLeft, a, unsqueeze(b, -1)), -1) : solveFrom(isLeft, a, b);
  return {x, firstFault(equal(pivotsOf(a), 0))};
}

Tensors solveWithTriangle(const Call &call) {
  bool isUpper = call.flag(2);
  Tensor a = triangleOf(doublesAt(call, 0), isUpper, call.flag(4));
  Tensor b = doublesAt(call, 1);
  return {call.flag(3, true) ? solveTriangular(a, b, isUpper)
                             : transposed(solveTriangular(transposed(a), transposed(b), !isUpper))};
}

/// `torch.triangular_solve` takes the right side first, and returns the matrices too.
Tensors solveWithTriangleAsOfOld(const Call &call) {
  bool isUpper = call.flag(2, true);
  Tensor a = triangleOf(doublesAt(call, 1), isUpper, call.flag(4));
  Tensor x = solveTriangular(call.flag(3) ? transposed(a) : a, doublesAt(call, 0),
                             isUpper != call.flag(3));
  return {x, withBatchOf(call[1], x)};
}

Tensors factorize(const Call &call) {
  bool isUpper = call.flag(1);
  Tensor lower = cholesky(isUpper ? transposed(doublesAt(call, 0)) : doublesAt(call, 0));
  return {isUpper ? transposed(lower) : lower, firstFault(~(diagonalOf(lower) > 0))};
}

/// Solves with the matrix whose Cholesky factor is `factor`.
Tensor solveWithFactor(Tensor factor, bool isUpper, Tensor b) {
  Tensor lower = isUpper ? transposed(factor) : factor;
  return solveTriangular(transposed(lower), solveTriangular(lower, b, false), /*isUpper=*/true);
}

/// The sign of the determinant, and the logarithm of its magnitude.
Tensors splitDeterminant(const Call &call) {
  Tensor pivots = pivotsOf(doublesAt(call, 0));
  return {squeeze(reduce(Function::Mul, sign(pivots), -1), -1),
          squeeze(sum(log(abs(pivots)), -1), -1)};
}

} // namespace

void addLinearAlgebraRules(Rules &rules) {
  addChecked(rules, "linalg_inv", 1, "singular", invert);
  addChecked(rules, "linalg_solve", 3, "singular", solve);
  addChecked(rules, "linalg_cholesky", 2, "not positive definite", factorize);
  rules.add("linalg_solve_triangular", rounded(solveWithTriangle));
  rules.add("triangular_solve", rounded(solveWithTriangleAsOfOld));
  rules.add("linalg_matrix_exp matrix_exp", rounded([](const Call &call) -> Tensors {
              return {matrixExponential(doublesAt(call, 0))};
            }));
  rules.add("cholesky_solve", rounded([](const Call &call) -> Tensors {
              return {solveWithFactor(doublesAt(call, 1), call.flag(2), doublesAt(call, 0))};
            }));
  rules.add("cholesky_inverse", rounded([](const Call &call) -> Tensors {
              Tensor factor = doublesAt(call, 0);
              return {solveWithFactor(factor, call.flag(1), identityLike(factor))};
            }));
  rules.add("_linalg_check_errors", [](const Call &call) -> Values {
    requireNoFault(call[0], "singular or not positive definite");
    return {};
  });
  rules.add("linalg_det",
            rounded([](const Call &call) -> Tensors { return {determinant(doublesAt(call, 0))}; }));
  rules.add("linalg_slogdet", rounded(splitDeterminant));
  // These also return the factors, which only PyTorch's backward pass reads.
  for (auto [name, count] : {std::pair("det", 3), {"slogdet", 4}})
    rules.add(format("_linalg_{0}", name), [=](const Call &call) {
      Values results = apply(*Rules::all().find(format("aten.linalg_{0}", name)), call);
      results.resize(count);
      return results;
    });
  rules.add("_linalg_solve_ex", [](const Call &call) -> Values {
    Values results = apply(*Rules::all().find("aten.linalg_solve_ex"), call);
    return {results[0], Value(), Value(), results[1]};
  });
  rules.add("logdet", rounded([](const Call &call) -> Tensors {
              Tensors parts = splitDeterminant(call);
              return {where(parts[0] < 0, notANumber, parts[1])};
            }));
}

} // namespace tenon::aten
