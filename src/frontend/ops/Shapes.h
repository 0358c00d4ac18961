/// Axes, shapes and reshaping.

#pragma once

#include "core/Tensor.h"
#include "dim/Joined.h"

namespace tenon {

/// `axis` counted from the start. Throws if it is out of range.
int64_t normalizeAxis(int64_t axis, int64_t rank);
/// In the given order. Throws on a repeat.
Axes normalizeAxes(ArrayRef<int64_t> axes, int64_t rank);
/// `first`, `first + 1`, ..., `end - 1`.
Axes axisRange(int64_t first, int64_t end);
/// Throws unless `x`, which a message calls `subject`, has at least the rank `least`.
void checkLeastRank(Tensor x, int64_t least, StringRef subject = "its input");

Dims dimsOf(ArrayRef<int64_t> sizes);
Dims replaced(ArrayRef<Dim> dims, int64_t position, Dim dim);
Dims without(ArrayRef<Dim> dims, int64_t position);
/// The index of the element at the row-major `position`.
Dims unravel(Dim position, ArrayRef<Dim> shape);
Dim ravel(Index index, ArrayRef<Dim> shape);

Tensor integerVector(ArrayRef<int64_t> values);
/// The elements of an integer tensor, if each is a constant.
std::optional<Sizes> constantIntegers(Tensor x);
/// Binds a scalar, and requires that it can be a size.
Dim bindSize(Tensor scalar);
/// `total / parts`, which is required to leave nothing. A message calls `total` the `subject`.
Dim divideEvenly(Dim total, Dim parts, StringRef subject);

/// As a vector.
Tensor flatten(Tensor x);
/// Makes one axis of the axes from `first` to before `end`, which may be none.
Tensor mergeAxes(Tensor x, int64_t first, int64_t end);
/// Makes several axes of one.
Tensor splitAxis(Tensor x, int64_t axis, ArrayRef<Dim> parts);

/// Reshapes to `target`, of which one entry may be -1: the size that is left. With `zeroCopies`,
/// an entry of 0 is the dim of `x` on that axis.
Tensor reshapeInferring(Tensor x, ArrayRef<Dim> target, bool zeroCopies);

/// Adds axes of size 1 around those of `x`, so that they start at `axis` of a tensor of `rank`.
Tensor alignAt(Tensor x, int64_t axis, int64_t rank);
Tensor stack(ArrayRef<Tensor> parts, int64_t axis);
/// Repeats the whole of each axis.
Tensor tile(Tensor x, ArrayRef<Dim> repeats);
/// Repeats each element along `axis`.
Tensor repeatEach(Tensor x, int64_t axis, Dim times);

inline Tensor channelsLast(Tensor x) { return moveAxis(x, 1, -1); }
inline Tensor channelsFirst(Tensor x) { return moveAxis(x, -1, 1); }

} // namespace tenon
