/// The grouped matrix products of which mixtures of experts are made.

#include "core/Groups.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Products.h"

namespace tenon::aten {
namespace {

/// The offsets, which are required to cut an axis of `size` into runs.
Tensor checkedEnds(const Call &call, Dim size) {
  Tensor offsets = call.ranked(2, 1);
  check(isInteger(offsets.dtype()), "the offsets must be integers, not {0}", offsets.dtype());
  offsets = convert(offsets, DType::I64);
  return generate(offsets.shape(), [&](Index index) {
    Tensor offset = offsets.at(index);
    Dim start = bind(loadOr(offsets, index[0] - 1, fromDim(0)));
    Dim end = bind(offset);
    require(le(start, end), "the offsets must not decrease, but group {} runs from {} to {}",
            index[0], start, end);
    require(le(end, size), "the offset {} of group {} lies beyond an axis of size {}", end,
            index[0], size);
    return offset;
  });
}

/// One product for each run of the inner axis.
Tensor productsOfRuns(Tensor a, Tensor b, Tensor ends) {
  require(eq(a.dim(1), b.dim(0)), "cannot multiply {} by {}: the inner sizes differ", a.shape(),
          b.shape());
  Tensor zeros = full({ends.dim(0), a.dim(0), b.dim(1)}, 0, a.dtype());
  return forEachRun(ends, zeros, [&](Tensor result, const Run &run) {
    return withSlice(
        result, run.group,
        matmul(slice(a, 1, run.start, run.length), slice(b, 0, run.start, run.length)));
  });
}

Tensor groupedProduct(const Call &call) {
  Tensor a = call[0], b = call[1];
  for (Tensor x : {a, b})
    check(x.rank() == 2 || x.rank() == 3, "an operand must have 2 or 3 axes, and one is {0}", x);
  check(!call.has(3), "it takes no bias, in PyTorch either; add the bias to its result");
  check(call.dtype(4, a.dtype()) == a.dtype(), "its result must have the dtype of its operands");
  check(call.has(2) == (a.rank() == 2 || b.rank() == 2),
        "it takes offsets if and only if an operand has 2 axes");
  if (!call.has(2))
    return apply("aten.bmm", {a, b}).tensor();
  if (b.rank() == 3)
    return groupedMatmul(a, b, checkedEnds(call, a.dim(0)));
  if (a.rank() == 3)
    return transposed(groupedMatmul(transposed(b), transposed(a), checkedEnds(call, b.dim(1))));
  return productsOfRuns(a, b, checkedEnds(call, a.dim(1)));
}

} // namespace

void addExpertsRules(Rules &rules) {
  rules.add("_grouped_mm ::transformers.grouped_mm_fallback", Strides::Contiguous, groupedProduct);
}

} // namespace tenon::aten
