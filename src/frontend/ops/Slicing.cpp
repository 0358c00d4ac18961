#include "frontend/ops/Slicing.h"

#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

/// A bound on an axis of `size`, counted from the start and moved into `low` to `high`. No sum is
/// formed with a bound that may be huge.
Dim place(Dim bound, Dim size, Dim low, Dim high) {
  if (std::optional<int64_t> value = bound.constant()) {
    if (*value >= largestSize)
      return high;
    if (*value < -largestSize)
      return simplify(min(low, high));
  }
  Dim fromStart = min(bound, high);
  if (proves(ge(bound, 0)))
    return simplify(fromStart);
  return simplify(select(bound, fromStart, clamp(min(bound, 0) + size, low, high)));
}

Dim sourceOf(Dim position, Dim size, Border border) {
  if (border == Border::Edge)
    return clamp(position, 0, size - 1);
  if (border == Border::Wrap)
    return mod(position, max(size, 1));
  Dim period = simplify(max(2 * (size - 1), 1));
  Dim phase = mod(position, period);
  return min(phase, period - phase);
}

} // namespace

Tensor sliceClamped(Tensor x, int64_t axis, Dim start, Dim end, Dim step) {
  require(ne(step, 0), "a slice cannot have a step of 0");
  step = simplify(clamp(step, -largestSize, largestSize));
  Dim size = x.dim(axis);
  auto count = [](Dim distance, Dim stride) { return ceilDiv(max(distance, 0), max(stride, 1)); };
  Dim first = place(start, size, 0, size);
  Dim length = count(place(end, size, 0, size) - first, step);
  if (!proves(ge(step, 0))) {
    Dim last = place(start, size, 0, size - 1);
    first = select(step, first, last);
    length = select(step, length, count(last - place(end, size, -1, size - 1), -step));
  }
  return slice(x, axis, simplify(first), simplify(length), step);
}

Tensor pick(Tensor x, int64_t axis, Dim position) {
  return squeeze(slice(x, axis, position, 1), axis);
}

Tensor flip(Tensor x, int64_t axis) { return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Tensors split(Tensor x, int64_t axis, ArrayRef<Dim> sizes) {
  Dims starts{0};
  for (Dim size : sizes) {
    require(ge(size, 0), "the pieces {} have a negative size", sizes);
    starts.push_back(starts.back() + size);
  }
  require(eq(starts.back(), x.dim(axis)), "the pieces {} do not add up to {}", sizes, x.dim(axis));
  Tensors pieces;
  for (auto [start, size] : llvm::zip(starts, sizes))
    pieces.push_back(slice(x, axis, start, size));
  return pieces;
}

Tensors splitEvenly(Tensor x, int64_t axis, int64_t count) {
  return split(x, axis, Dims(count, divideEvenly(x.dim(axis), count, "the axis")));
}

Tensor padAxis(Tensor x, int64_t axis, Dim low, Dim high, double value) {
  axis = x.axis(axis);
  Dims none(x.rank(), 0);
  return pad(x, replaced(none, axis, low), replaced(none, axis, high), scalar(value, x.dtype()));
}

Tensor extend(Tensor x, ArrayRef<Dim> low, ArrayRef<Dim> high, Border border) {
  Dims before;
  Dims shape;
  for (int64_t axis : llvm::seq(x.rank())) {
    Dim kept = simplify(x.dim(axis) + min(low[axis], 0) + min(high[axis], 0));
    require(ge(kept, 0), "an axis of {} cannot be cropped by {} and {}", x.dim(axis), low[axis],
            high[axis]);
    shape.push_back(x.dim(axis) + low[axis] + high[axis]);
    before.push_back(simplify(max(low[axis], 0)));
    x = slice(x, axis, simplify(-min(low[axis], 0)), kept);
    if (!proves(eq(shape.back(), kept)))
      require(le(min(shape.back(), 1), kept), "an empty axis has no elements to pad with");
  }
  Dims sizes = x.shape();
  return generate(shape, [&](Index index) {
    Dims source(index);
    for (int64_t axis : llvm::seq(x.rank()))
      if (!proves(eq(shape[axis], sizes[axis])))
        source[axis] = sourceOf(index[axis] - before[axis], sizes[axis], border);
    return x.at(source);
  });
}

} // namespace tenon
