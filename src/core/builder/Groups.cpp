#include "core/Groups.h"

namespace tenon {

/// How many elements along the last axis are true.
static Tensor countTrue(Tensor flags) {
  return squeeze(reduce(Function::Add, convert(flags, DType::I64), -1), -1);
}

Tensor forEachRun(Tensor ends, Tensor initial, function_ref<Tensor(Tensor, const Run &)> step) {
  if (ends.dim(0) == 0)
    return initial;
  Tensor total = squeeze(reduce(Function::Max, ends, 0), 0);
  return whileLoop({total > 0, fromDim(0), initial}, [&](ArrayRef<Tensor> state) -> Tensors {
    Tensor start = state[1];
    // This skips the empty runs without a turn of the loop for each.
    Tensor group = countTrue(ends <= start);
    Tensor end = gather(ends, group, 0);
    return {end < total, end, step(state[2], {bind(group), bind(start), bind(end - start)})};
  })[2];
}

Tensor groupedMatmul(Tensor rows, Tensor matrices, Tensor ends) {
  require(eq(rows.dim(1), matrices.dim(1)), "cannot multiply {} by {}: the inner sizes differ",
          rows.shape(), matrices.shape());
  require(eq(ends.dim(0), matrices.dim(0)), "there are {} offsets for {} matrices", ends.dim(0),
          matrices.dim(0));
  Tensor zeros = full({rows.dim(0), matrices.dim(2)}, 0, rows.dtype());
  return forEachRun(ends, zeros, [&](Tensor result, const Run &run) {
    Tensor part =
        matmul(slice(rows, 0, run.start, run.length), squeeze(slice(matrices, 0, run.group, 1), 0));
    return update(result, part.shape(), {0, 1}, [&](Tensor, Index index) -> Write {
      return {{run.start + index[0], index[1]}, part.at(index)};
    });
  });
}

Grouping sortIntoGroups(Tensor ids, Dim groups) {
  Tensor order = argsort(ids, ids.dim(0));
  Tensor places = update(ids, ids.shape(), 0, [&](Tensor, Index index) -> Write {
    return {{bind(order.at(index))}, fromDim(index[0])};
  });
  return {order, places, countTrue(ids <= unsqueeze(iota(groups), 1))};
}

} // namespace tenon
