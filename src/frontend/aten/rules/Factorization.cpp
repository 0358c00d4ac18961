/// LU and QR factorisations, and what uses their packed forms.

#include "frontend/ops/Factorization.h"

#include "frontend/aten/Matrices.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/LinearAlgebra.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// For the arguments `a, pivot`.
LuFactors luOf(const Call &call) {
  check(call.flag(1, true), "as in PyTorch on a CPU, LU needs pivoting");
  return factorLu(doublesAt(call, 0));
}

/// PyTorch counts pivots from 1.
LuFactors luAt(const Call &call, size_t first) {
  return {doublesAt(call, first),
          notNegative(convert(call[first + 1], DType::I64) - 1, "a pivot less 1")};
}

Tensors packedLu(const Call &call) {
  LuFactors lu = luOf(call);
  return {lu.packed, convert(lu.pivots + 1, DType::I32),
          firstFault(equal(diagonalOf(lu.packed), 0))};
}

Tensors unpacked(const LuFactors &lu, bool hasTriangles = true, bool hasPermutation = true) {
  checkLeastRank(lu.packed, 2);
  Dim steps = min(lu.packed.dim(-2), lu.packed.dim(-1));
  Tensors results(3, omitted());
  if (hasPermutation) {
    Tensor rows = unsqueeze(iota(lu.packed.dim(-2)), 1);
    results[0] = convert(equal(rows, unsqueeze(lu.rowOrder(), -2)), DType::F64);
  }
  if (hasTriangles) {
    results[1] = triangleOf(slice(lu.packed, -1, 0, steps), false, /*hasUnitDiagonal=*/true);
    results[2] = triangleOf(slice(lu.packed, -2, 0, steps), /*isUpper=*/true);
  }
  return results;
}

Tensors solveWithLu(const Call &call) {
  LuFactors lu = luAt(call, 0);
  Tensor b = doublesAt(call, 2);
  return {call.flag(3, true) ? lu.solve(b, call.flag(4))
                             : transposed(lu.solve(transposed(b), !call.flag(4)))};
}

Tensors unpackedQr(const Call &call) {
  StringRef mode = call.text(1, "reduced");
  check(mode == "reduced" || mode == "complete" || mode == "r", "there is no mode '{0}'", mode);
  QrFactors qr = factorQr(doublesAt(call, 0));
  Dim count = mode == "complete" ? qr.packed.dim(-2) : qr.scales.dim(-1);
  return {mode == "r" ? omitted() : qr.columns(count),
          triangleOf(slice(qr.packed, -2, 0, count), /*isUpper=*/true)};
}

QrFactors qrOf(const Call &call) { return {doublesAt(call, 0), doublesAt(call, 1)}; }

Tensors multiplyByQ(const Call &call) {
  Tensor c = doublesAt(call, 2);
  return {call.flag(3, true) ? qrOf(call).times(c, call.flag(4))
                             : transposed(qrOf(call).times(transposed(c), !call.flag(4)))};
}

} // namespace

void addFactorizationRules(Rules &rules) {
  auto add = [&](StringRef ops, Tensors (*compute)(const Call &)) {
    rules.add(ops, rounded(compute));
  };
  addChecked(rules, "linalg_lu_factor", 2, "singular", packedLu);
  add("_lu_with_info", packedLu);
  add("linalg_lu", [](const Call &call) { return unpacked(luOf(call)); });
  add("lu_unpack", [](const Call &call) {
    return unpacked(luAt(call, 0), call.flag(2, true), call.flag(3, true));
  });
  add("linalg_lu_solve", solveWithLu);
  add("lu_solve", [](const Call &call) -> Tensors {
    return {luAt(call, 1).solve(doublesAt(call, 0), /*isTransposed=*/false)};
  });

  add("linalg_qr", unpackedQr);
  add("geqrf", [](const Call &call) -> Tensors {
    QrFactors qr = factorQr(doublesAt(call, 0));
    return {qr.packed, qr.scales};
  });
  add("linalg_householder_product orgqr",
      [](const Call &call) -> Tensors { return {qrOf(call).columns(call[0].dim(-1))}; });
  add("ormqr", multiplyByQ);
}

} // namespace tenon::aten
