/// Ops that pick, combine or order the elements along axes.

#include "core/builder/Builder.h"

namespace tenon {

Tensor gather(Tensor x, Tensor indices, int64_t axis) {
  check(isInteger(indices.dtype()), "indices must be integers, not {0}", indices);
  axis = x.axis(axis);
  Dims shape = x.shape();
  Dim size = shape[axis];
  Dims inserted = indices.shape();
  shape.insert(shape.erase(shape.begin() + axis), inserted.begin(), inserted.end());

  // One index that is known by shape picks a view.
  if (indices.count() == 1 && indices.carried())
    return reshape(slice(x, axis, checkedIndex(indices, size), 1), shape);
  Builder &builder = Builder::current();
  return builder.make<GatherOp>({x, convert(indices, DType::I64)}, shape, x.dtype(),
                                builder.attribute("axis", axis));
}

Tensor reduce(Function function, Tensor x, ArrayRef<int64_t> axes) {
  check(isReduction(function) && infoOf(function).accepts(x.dtype()), "cannot reduce {0} by '{1}'",
        x, infoOf(function).name);
  Dims shape = x.shape();
  Axes reduced;
  for (int64_t axis : axes)
    if (std::exchange(shape[x.axis(axis)], 1) != 1)
      reduced.push_back(x.axis(axis));
  if (reduced.empty())
    return x;
  llvm::sort(reduced);
  Builder &builder = Builder::current();
  return builder.make<ReduceOp>(builder.simplifyType(x), shape, x.dtype(),
                                {builder.attribute(function), builder.attribute("axes", reduced)});
}

Tensor argsort(Tensor keys, Dim count) {
  check(keys.dtype() == DType::I64, "keys must be i64, not {0}", keys);
  for (Condition bound : {ge(count, 0), le(count, keys.dim(-1))})
    require(bound, "cannot take {} of {} elements", count, keys.dim(-1));
  Dims shape = keys.shape();
  shape.back() = simplify(count);
  return Builder::current().make<ArgsortOp>(keys, shape, DType::I64);
}

} // namespace tenon
