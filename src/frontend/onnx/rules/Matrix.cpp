#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/LinearAlgebra.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor gemm(const Node &node) {
  Tensor a = node.opset < 29 ? node.ranked(0, 2) : node[0];
  Tensor b = node.ranked(1, 2);
  Tensor result = matrixProduct(node.flag("transA") && a.rank() > 1 ? transposed(a) : a,
                                node.flag("transB") ? transposed(b) : b);
  double alpha = node.real("alpha", 1);
  double beta = node.real("beta", 1);
  // Before opset 7 it only allowed what is now always done.
  node.ignore({"broadcast"});
  Tensor addend = node.optional(2);
  if (!addend || beta == 0)
    return scaled(result, alpha);
  // A fraction of an integer is truncated once, at the end.
  if (alpha != std::trunc(alpha) || beta != std::trunc(beta)) {
    result = toReal(result);
    addend = toReal(addend);
  }
  return convert(scaled(result, alpha) + broadcastTo(scaled(addend, beta), result.shape()),
                 a.dtype());
}

Tensor groupedMatMul(const Node &node) {
  Tensor x = node.ranked(0, 2);
  Tensor weights = node.flag("transB") ? transposed(node.ranked(1, 3)) : node.ranked(1, 3);
  Tensor groups = withShape(notNegative(node[2], "group"), {x.dim(0), node.ranked(2, 2).dim(1)});
  weights = withShape(weights, replaced(weights.shape(), 1, x.dim(1)));
  Tensor result = generate(joined(groups.shape(), weights.dim(2)), [&](Index index) {
    Dim group = checkedIndex(groups.at(index.drop_back()), weights.dim(0));
    return foldOver(Function::Add, x.dim(1), scalar(0, accumulatorOf(x.dtype())), [&](Index k) {
      return widen(x.at({index[0], k[0]})) * widen(weights.at({group, k[0], index[2]}));
    });
  });
  if (node.optional(3))
    result = result + widen(gather(withShape(node[3], without(weights.shape(), 1)), groups, 0));
  return convert(result, x.dtype());
}

} // namespace

void addMatrixRules(Rules &rules) {
  rules.add("MatMul", [](const Node &node) { return matrixProduct(node[0], node[1]); });
  rules.add("Gemm", gemm);
  rules.add("GroupedMatMul", groupedMatMul);
  rules.add("Einsum",
            [](const Node &node) { return einsum(node.text("equation"), node.tensors()); });
  rules.add("Det", [](const Node &node) { return determinant(node[0]); });
}

} // namespace tenon::onnx
