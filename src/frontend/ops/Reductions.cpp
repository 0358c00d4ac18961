#include "frontend/ops/Reductions.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"

namespace tenon {

Tensor sumAll(Tensor x) { return reshape(sum(x, axisRange(0, x.rank())), {}); }

Tensor mean(Tensor x, ArrayRef<int64_t> axes) {
  Dim count = 1;
  for (int64_t axis : axes)
    count = count * x.dim(axis);
  if (isInteger(x.dtype())) {
    DType wide = isSigned(x.dtype()) ? DType::I64 : DType::U64;
    return convert(sum(convert(x, wide), axes) / fromDim(max(count, 1), wide), x.dtype());
  }
  return widened(x, [&](Tensor wide) { return sum(wide, axes) / fromDim(count, wide.dtype()); });
}

Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes) {
  Tensor real = toReal(x);
  Tensor largest = reduce(Function::Max, real, axes);
  Tensor shift = where(abs(largest) < infinity, largest, 0);
  return convert(log(sum(exp(real - shift), axes)) + shift, x.dtype());
}

Tensor norm(Tensor x, ArrayRef<int64_t> axes, double p) {
  if (std::isinf(p))
    return maximum(reduce(p > 0 ? Function::Max : Function::Min, abs(x), axes), 0);
  if (p == 0)
    return sum(convert(~equal(x, 0), x.dtype()), axes);
  if (p == 1)
    return sum(abs(x), axes);
  Tensor real = toReal(x);
  return convert(power(sum(power(p == 2 ? real : abs(real), p), axes), 1 / p), x.dtype());
}

Tensor argExtreme(Function extreme, Tensor x, int64_t axis, bool takeLast) {
  axis = x.axis(axis);
  require(ge(x.dim(axis), 1), "an empty axis has no largest or smallest element");
  Tensor wins = equal(x, reduce(extreme, x, axis));
  if (isFloat(x.dtype()))
    wins = wins | isNaN(x);
  Tensor positions = alignAt(iota(x.dim(axis)), axis, x.rank());
  return takeLast ? reduce(Function::Max, where(wins, positions, 0), axis)
                  : reduce(Function::Min, where(wins, positions, largestSize), axis);
}

static Tensor scan(function_ref<Tensor(Tensor, Tensor)> combine, Tensor x, int64_t axis) {
  axis = x.axis(axis);
  Axes others = axisRange(0, x.rank());
  llvm::erase(others, axis);
  Dims steps = replaced(x.shape(), axis, simplify(max(x.dim(axis) - 1, 0)));
  return update(x, steps, others, [&](Tensor current, Index index) -> Write {
    Dims next = replaced(index, axis, index[axis] + 1);
    return {next, combine(current.at(index), current.at(next))};
  });
}

Tensor cumulative(function_ref<Tensor(Tensor, Tensor)> combine, Tensor x, int64_t axis) {
  // Each rounding error would stay in all later elements.
  return convert(scan(combine, isFloat(x.dtype()) ? convert(x, DType::F64) : x, axis), x.dtype());
}

Tensor cumulative(Function function, Tensor x, int64_t axis) {
  auto combine = [&](Tensor a, Tensor b) { return map(function, {a, b}); };
  bool isExact = function == Function::Min || function == Function::Max;
  return isExact ? scan(combine, x, axis) : cumulative(combine, x, axis);
}

} // namespace tenon
