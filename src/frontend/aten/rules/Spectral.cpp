/// Singular values, the eigenvalues of symmetric matrices, and what is made of them.

#include "frontend/ops/Spectral.h"

#include "frontend/aten/Matrices.h"
#include "frontend/ops/LinearAlgebra.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

Tensors decompose(const Call &call, bool isFull, bool hasVectors) {
  if (!hasVectors)
    return {omitted(), singularValues(doublesAt(call, 0)), omitted()};
  Svd svd = singularDecomposition(doublesAt(call, 0), isFull);
  return {svd.left, svd.values, transposed(svd.right)};
}

/// `torch.svd` does not transpose `V`, and gives zeros for vectors that were not asked for.
Tensors decomposeAsOfOld(const Call &call) {
  Tensors results = decompose(call, !call.flag(1, true), call.flag(2, true));
  if (call.flag(2, true))
    return {results[0], results[1], transposed(results[2])};
  auto zeros = [&](Dim side) {
    return full(joined(batchOf(call[0]), {side, side}), 0, DType::F64);
  };
  return {zeros(call[0].dim(-2)), results[1], zeros(call[0].dim(-1))};
}

Eigensystem eigensystemOf(const Call &call) {
  StringRef triangle = call.text(1, "L");
  check(triangle.equals_insensitive("L") || triangle.equals_insensitive("U"),
        "the triangle must be 'L' or 'U', not '{0}'", triangle);
  return symmetricEigensystem(doublesAt(call, 0), triangle.equals_insensitive("U"));
}

/// `left * diag(values) * right'`
Tensor composed(Tensor left, Tensor values, Tensor right) {
  return matmul(left * unsqueeze(values, -2), transposed(right));
}

/// Which of `values` count as nonzero, for the arguments `a, atol, rtol`.
Tensor areSignificant(Tensor values, const Call &call) {
  Tensor a = call[0];
  auto tolerance = [&](size_t position) {
    return unsqueeze(convert(call[position], DType::F64), -1);
  };
  Tensor absolute = call.has(1) ? tolerance(1) : scalar(0, DType::F64);
  double epsilon = a.dtype() == DType::F64 ? std::numeric_limits<double>::epsilon()
                                           : std::numeric_limits<float>::epsilon();
  Tensor usual = fromDim(max(a.dim(-2), a.dim(-1)), DType::F64) * epsilon;
  Tensor relative = call.has(2) ? tolerance(2) : where(absolute > 0, 0, usual);
  return abs(values) > maximum(absolute, relative * reduce(Function::Max, abs(values), -1));
}

/// For the arguments `a, atol, rtol, hermitian`, as is `rankOf`.
Tensors pseudoInverse(const Call &call) {
  Svd svd;
  if (call.flag(3)) {
    Eigensystem system = symmetricEigensystem(doublesAt(call, 0));
    svd = {system.vectors, system.values, system.vectors};
  } else {
    svd = singularDecomposition(doublesAt(call, 0));
  }
  return {
      composed(svd.right, where(areSignificant(svd.values, call), 1 / svd.values, 0), svd.left)};
}

Tensors rankOf(const Call &call) {
  Tensor a = doublesAt(call, 0);
  Tensor values = call.flag(3) ? symmetricEigensystem(a).values : singularValues(a);
  return {squeeze(sum(convert(areSignificant(values, call), DType::I64), -1), -1)};
}

Tensors polarFactors(const Call &call) {
  Svd svd = singularDecomposition(doublesAt(call, 0));
  return {matmul(svd.left, transposed(svd.right)), composed(svd.right, svd.values, svd.right)};
}

Tensors squareRoot(const Call &call) {
  Eigensystem system = symmetricEigensystem(doublesAt(call, 0));
  return {composed(system.vectors, sqrt(maximum(system.values, 0)), system.vectors)};
}

} // namespace

void addSpectralRules(Rules &rules) {
  auto add = [&](StringRef ops, Tensors (*compute)(const Call &)) {
    rules.add(ops, rounded(compute));
  };
  add("linalg_svd", [](const Call &call) { return decompose(call, call.flag(1, true), true); });
  add("_linalg_svd",
      [](const Call &call) { return decompose(call, call.flag(1), call.flag(2, true)); });
  add("svd", decomposeAsOfOld);
  add("linalg_svdvals",
      [](const Call &call) -> Tensors { return {singularValues(doublesAt(call, 0))}; });
  add("linalg_eigh _linalg_eigh", [](const Call &call) -> Tensors {
    Eigensystem system = eigensystemOf(call);
    return {system.values, call.flag(2, true) ? system.vectors : omitted()};
  });
  add("linalg_eigvalsh", [](const Call &call) -> Tensors { return {eigensystemOf(call).values}; });

  add("linalg_pinv.atol_rtol_tensor linalg_pinv.atol_rtol_float", pseudoInverse);
  add("linalg_pinv linalg_pinv.rcond_tensor pinverse", [](const Call &call) {
    Value relative = call.has(1) ? call.value(1) : scalar(1e-15, DType::F64);
    return pseudoInverse({{call.value(0), Value(), relative, call.value(2)}});
  });
  add("linalg_matrix_rank.atol_rtol_tensor linalg_matrix_rank.atol_rtol_float", rankOf);
  add("linalg_matrix_rank linalg_matrix_rank.tol_tensor", [](const Call &call) {
    return rankOf({{call.value(0), call.value(1), Value::ofInteger(0), call.value(2)}});
  });
  add("linalg_polar", polarFactors);
  add("linalg_matrix_sqrth", squareRoot);
}

} // namespace tenon::aten
