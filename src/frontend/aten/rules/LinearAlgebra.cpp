/// Determinants, inverses and linear systems. All are computed in f64.

#include "frontend/ops/LinearAlgebra.h"

#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

Tensor realAt(const Call &call, size_t position) {
  check(isFloat(call[position].dtype()), "it needs floats");
  return convert(call[position], DType::F64);
}

/// The rule that gives the results of `compute` the dtype of the first argument.
Rule rounded(std::function<Tensors(const Call &)> compute) {
  auto build = [=](const Call &call) -> Values {
    return llvm::map_to_vector<4>(compute(call), [&](Tensor result) {
      return isFloat(result.dtype()) ? convert(result, call[0].dtype()) : result;
    });
  };
  return {build, Strides::Unknown};
}

/// The number of the first true flag on the last axis, from 1, or else 0: LAPACK's `info`.
Tensor firstFault(Tensor flags) {
  Tensor first = reduce(Function::Min, where(flags, iota(flags.dim(-1)) + 1, largestSize), -1);
  return squeeze(convert(where(first < largestSize, first, 0), DType::I32), -1);
}

void requireNoFault(Tensor faults, StringRef fault) {
  require(le(bind(reduce(Function::Max, flatten(faults), 0)), 0), "a matrix is {}", fault);
}

/// Adds `name`, and `name_ex`, which returns the faults and checks them if the flag at
/// `checkPosition` asks for that. `compute` gives the result and the faults.
void addChecked(Rules &rules, StringRef name, size_t checkPosition, StringRef fault,
                Tensors (*compute)(const Call &)) {
  rules.add(name, rounded([=](const Call &call) -> Tensors {
              Tensors results = compute(call);
              requireNoFault(results[1], fault);
              return {results[0]};
            }));
  rules.add(format("{0}_ex", name), rounded([=](const Call &call) {
              Tensors results = compute(call);
              if (call.flag(checkPosition))
                requireNoFault(results[1], fault);
              return results;
            }));
}

Tensor identityLike(Tensor x) { return identityMatrix(x.dim(-1), x.dim(-1), x.dtype()); }

Tensors invert(const Call &call) {
  Elimination result = eliminate(realAt(call, 0), identityLike(realAt(call, 0)));
  return {result.solution, firstFault(equal(result.pivots, 0))};
}

/// `a x = b` if `isLeft`, and else `x a = b`.
Tensor solveFrom(bool isLeft, Tensor a, Tensor b) {
  return isLeft ? eliminate(a, b).solution
                : transposed(eliminate(transposed(a), transposed(b)).solution);
}

Tensors solve(const Call &call) {
  Tensor a = realAt(call, 0);
  Tensor b = realAt(call, 1);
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

Tensor triangleOf(Tensor x, bool isUpper, bool hasUnitDiagonal = false) {
  Value offset = Value::ofInteger(!hasUnitDiagonal ? 0 : isUpper ? 1 : -1);
  Tensor part = apply(isUpper ? "aten.triu" : "aten.tril", {x, offset}).tensor();
  return hasUnitDiagonal ? part + identityLike(x) : part;
}

Tensors factorize(const Call &call) {
  bool isUpper = call.flag(1);
  Tensor lower = cholesky(isUpper ? transposed(realAt(call, 0)) : realAt(call, 0));
  Tensor diagonal = squeeze(sum(where(identityLike(lower) > 0, lower, 0), -1), -1);
  return {isUpper ? transposed(lower) : lower, firstFault(~(diagonal > 0))};
}

/// Solves with the matrix whose Cholesky factor is `factor`.
Tensor solveWithFactor(Tensor factor, bool isUpper, Tensor b) {
  factor = triangleOf(isUpper ? transposed(factor) : factor, /*isUpper=*/false);
  return eliminate(transposed(factor), eliminate(factor, b).solution).solution;
}

/// The sign of the determinant, and the logarithm of its magnitude.
Tensors splitDeterminant(const Call &call) {
  Tensor pivots = pivotsOf(realAt(call, 0));
  return {squeeze(reduce(Function::Mul, sign(pivots), -1), -1),
          squeeze(sum(log(abs(pivots)), -1), -1)};
}

} // namespace

void addLinearAlgebraRules(Rules &rules) {
  addChecked(rules, "linalg_inv", 1, "singular", invert);
  addChecked(rules, "linalg_solve", 3, "singular", solve);
  addChecked(rules, "linalg_cholesky", 2, "not positive definite", factorize);
  rules.add("linalg_solve_triangular", rounded([](const Call &call) -> Tensors {
              Tensor a = triangleOf(realAt(call, 0), call.flag(2), call.flag(4));
              return {solveFrom(call.flag(3, true), a, realAt(call, 1))};
            }));
  rules.add("cholesky_solve", rounded([](const Call &call) -> Tensors {
              return {solveWithFactor(realAt(call, 1), call.flag(2), realAt(call, 0))};
            }));
  rules.add("cholesky_inverse", rounded([](const Call &call) -> Tensors {
              Tensor factor = realAt(call, 0);
              return {solveWithFactor(factor, call.flag(1), identityLike(factor))};
            }));
  rules.add("_linalg_check_errors", [](const Call &call) -> Values {
    requireNoFault(call[0], "singular or not positive definite");
    return {};
  });
  rules.add("linalg_det",
            rounded([](const Call &call) -> Tensors { return {determinant(realAt(call, 0))}; }));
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
