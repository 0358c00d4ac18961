#include "frontend/aten/Pointwise.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon::aten {
namespace {

/// The product of the arguments at `first` and after it, which have the given ranks.
Tensor productOf(const Call &call, size_t first, int64_t leftRank, int64_t rightRank) {
  Tensor a = call.ranked(first, leftRank);
  Tensor b = call.ranked(first + 1, rightRank);
  if (leftRank == 3)
    require(eq(a.dim(0), b.dim(0)), "the batch sizes of {} and {} differ", a.shape(), b.shape());
  return matrixProduct(a, b);
}

/// `beta * x + alpha * product`, for the arguments `x, a, b, beta, alpha`.
Tensor accumulated(const Call &call, Tensor product) {
  product = timesArgument(product, call, 4);
  Tensor beta = call.scalar(3, product.dtype(), 1);
  Tensor start = broadcastTo(timesArgument(call[0], call, 3), product.shape());
  // A factor of 0 hides a NaN.
  return product + where(equal(beta, 0), 0, start);
}

Tensor linear(const Call &call) {
  Tensor weights = call[1];
  check(weights.rank() == 1 || weights.rank() == 2, "the weights must be a matrix or a vector");
  Tensor result = matrixProduct(call[0], weights.rank() == 2 ? transposed(weights) : weights);
  return call.has(2) ? result + broadcastTo(call[2], result.shape()) : result;
}

Tensor outer(const Call &call) {
  return apply("aten.mul.Tensor", {unsqueeze(call.ranked(0, 1), 1), call.ranked(1, 1)}).tensor();
}

Tensor crossProduct(const Call &call) {
  int64_t axis = call.axis(2, -1);
  auto turned = [&](size_t position, ArrayRef<int64_t> order) {
    Tensor x = call.ranked(position, call[0].rank());
    return gather(withShape(x, replaced(x.shape(), axis, 3)), integerVector(order), axis);
  };
  return turned(0, {1, 2, 0}) * turned(1, {2, 0, 1}) - turned(0, {2, 0, 1}) * turned(1, {1, 2, 0});
}

/// Whether an einsum adds up an axis that only one operand has.
bool sumsAlone(StringRef equation) {
  auto [inputs, output] = equation.split("->");
  SmallVector<StringRef> terms(llvm::split(inputs, ','));
  return llvm::any_of(inputs, [&](char label) {
    bool isKept =
        equation.contains("->") ? output.contains(label) : label == '.' || inputs.count(label) == 1;
    return label != ' ' && !isKept &&
           llvm::count_if(terms, [&](StringRef term) { return term.contains(label); }) == 1;
  });
}

Alias contraction(const Call &call) {
  Tensors operands = call.tensors(1);
  // PyTorch leaves such an axis to `sum`, which gives `I64`.
  if (sumsAlone(call.text(0)))
    for (Tensor &operand : operands)
      operand = isFloat(operand.dtype()) ? operand : convert(operand, DType::I64);
  Alias result(einsum(call.text(0), operands), std::nullopt);
  if (operands.size() == 1)
    result.storage->mayShare(call.value(1).list().items.front().alias(),
                             "einsum of one operand may be a view");
  return result;
}

} // namespace

void addMatrixRules(Rules &rules) {
  auto add = [&](StringRef ops, Rules::Build build) {
    rules.add(ops, Strides::Contiguous, std::move(build));
  };
  add("mm", [](const Call &call) { return productOf(call, 0, 2, 2); });
  add("bmm", [](const Call &call) { return productOf(call, 0, 3, 3); });
  add("mv", [](const Call &call) { return productOf(call, 0, 2, 1); });
  add("dot vdot", [](const Call &call) { return productOf(call, 0, 1, 1); });
  add("addmm", [](const Call &call) { return accumulated(call, productOf(call, 1, 2, 2)); });
  add("baddbmm", [](const Call &call) { return accumulated(call, productOf(call, 1, 3, 3)); });
  add("addmv", [](const Call &call) { return accumulated(call, productOf(call, 1, 2, 1)); });
  add("addbmm", [](const Call &call) {
    return accumulated(call, squeeze(sum(productOf(call, 1, 3, 3), 0), 0));
  });
  add("matmul", [](const Call &call) { return matrixProduct(call[0], call[1]); });
  add("linear", linear);
  add("outer ger", outer);
  add("linalg_cross", crossProduct);
  add("_int_mm", [](const Call &call) {
    return matmul(centred(call.ranked(0, 2), {}), centred(call.ranked(1, 2), {}));
  });
  rules.add("einsum", Strides::Given, contraction);
}

} // namespace tenon::aten
