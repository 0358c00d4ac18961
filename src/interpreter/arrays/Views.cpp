#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Indexing.h"
#include "interpreter/arrays/StridedCopy.h"

namespace tenon::arrays {
namespace {

Placement whole(const Array &x) { return {0, stridesOf(x.shape())}; }

/// The dense array of `shape` whose elements lie in `x` at `placement`.
Array extract(const Array &x, const Placement &placement, Numbers shape) {
  bool isWhole = countOf(shape) == x.count();
  for (auto [size, dense, stride] : llvm::zip_equal(shape, stridesOf(shape), placement.strides))
    isWhole &= size == 1 || stride == dense;
  if (isWhole)
    return x.viewed(x.dtype(), shape);
  Array result = Array::zeros(x.dtype(), shape);
  copyBox(shape, x, placement, result, whole(result));
  return result;
}

int64_t checkedOffset(const Array &x, Numbers index) {
  bool isInside = std::ssize(index) == x.rank();
  for (auto [position, size] : llvm::zip(index, x.shape()))
    isInside &= position >= 0 && position < size;
  if (!isInside)
    fail<InternalError>("the index {0} lies outside {1}", bracketed(index), bracketed(x.shape()));
  return offsetOf(index, stridesOf(x.shape()));
}

} // namespace

Array reshape(const Array &x, Numbers shape) {
  if (countOf(shape) != x.count())
    fail<InternalError>("cannot reshape {0} to {1}", bracketed(x.shape()), bracketed(shape));
  return x.viewed(x.dtype(), shape);
}

Array transpose(const Array &x, Numbers permutation) {
  Sizes strides = stridesOf(x.shape());
  Sizes shape;
  Placement placement;
  for (int64_t axis : permutation) {
    shape.push_back(x.shape()[axis]);
    placement.strides.push_back(strides[axis]);
  }
  return extract(x, placement, shape);
}

Array broadcast(const Array &x, Numbers shape) {
  Placement placement{0, Sizes(shape.size() - x.rank(), 0)};
  for (auto [size, stride, wanted] :
       llvm::zip_equal(x.shape(), stridesOf(x.shape()), shape.take_back(x.rank()))) {
    if (size != 1 && size != wanted)
      fail<InternalError>("cannot broadcast {0} to {1}", bracketed(x.shape()), bracketed(shape));
    placement.strides.push_back(size == 1 ? 0 : stride);
  }
  return extract(x, placement, shape);
}

Array slice(const Array &x, Numbers starts, Numbers steps, Numbers shape) {
  if (countOf(shape) == 0)
    return Array::zeros(x.dtype(), shape);
  Placement placement{checkedOffset(x, starts), stridesOf(x.shape())};
  for (int64_t axis : llvm::seq(x.rank())) {
    __int128 last = starts[axis] + static_cast<__int128>(shape[axis] - 1) * steps[axis];
    if (last < 0 || last >= x.shape()[axis])
      fail<InternalError>("{0} elements from {1} by {2} lie outside {3}", bracketed(shape),
                          bracketed(starts), bracketed(steps), bracketed(x.shape()));
    placement.strides[axis] *= shape[axis] == 1 ? 0 : steps[axis];
  }
  return extract(x, placement, shape);
}

Array pad(const Array &x, const Array &value, Numbers low, Numbers shape) {
  if (shape == x.shape() && llvm::all_of(low, [](int64_t size) { return size == 0; }))
    return x;
  Array result = Array::zeros(x.dtype(), shape);
  if (llvm::any_of(StringRef(value.data(), value.bytes()), [](char byte) { return byte != 0; }))
    copyBox(shape, value, {0, Sizes(shape.size(), 0)}, result, whole(result));

  Placement from = whole(x), to = whole(result);
  Sizes kept;
  for (int64_t axis : llvm::seq(x.rank())) {
    if (low[axis] >= shape[axis] || low[axis] <= -x.shape()[axis])
      return result;
    int64_t first = std::max<int64_t>(low[axis], 0);
    kept.push_back(std::min(x.shape()[axis] + low[axis], shape[axis]) - first);
    from.offset += (first - low[axis]) * from.strides[axis];
    to.offset += first * to.strides[axis];
  }
  copyBox(kept, x, from, result, to);
  return result;
}

Array concat(ArrayRef<Array> parts, int64_t axis) {
  Sizes shape(parts[0].shape());
  int64_t total = 0;
  for (const Array &part : parts) {
    shape[axis] = part.shape()[axis];
    if (part.shape() != Numbers(shape) || part.dtype() != parts[0].dtype())
      fail<InternalError>("cannot join {0}{1} and {2}{3} along axis {4}", parts[0].dtype(),
                          bracketed(parts[0].shape()), part.dtype(), bracketed(part.shape()), axis);
    total += shape[axis];
  }
  shape[axis] = total;

  Array result = Array::zeros(parts[0].dtype(), shape);
  Placement to = whole(result);
  for (const Array &part : parts) {
    copyBox(part.shape(), part, whole(part), result, to);
    to.offset += part.shape()[axis] * to.strides[axis];
  }
  return result;
}

Array gather(const Array &x, const Array &indices, int64_t axis) {
  Numbers before = x.shape().take_front(axis), after = x.shape().drop_front(axis + 1);
  Sizes shape(before);
  llvm::append_range(shape, indices.shape());
  llvm::append_range(shape, after);
  Array result = Array::zeros(x.dtype(), shape);
  if (result.count() == 0)
    return result;

  int64_t size = x.shape()[axis];
  int64_t bytes = countOf(after) * bytesOf(x.dtype());
  char *next = result.mutableData();
  for (int64_t outer : llvm::seq(countOf(before)))
    for (int64_t position : llvm::seq(indices.count())) {
      int64_t index = indices.integer(position);
      check(index >= -size && index < size, "the index {0} is out of range for an axis of size {1}",
            index, size);
      int64_t row = outer * size + (index < 0 ? index + size : index);
      next = std::copy_n(x.data() + row * bytes, bytes, next);
    }
  return result;
}

Array copy(const Array &x) {
  Array result = Array::zeros(x.dtype(), x.shape());
  std::copy_n(x.data(), x.bytes(), result.mutableData());
  return result;
}

Array load(const Array &x, Numbers index) {
  Array scalar = Array::zeros(x.dtype(), {});
  int64_t bytes = scalar.bytes();
  std::memcpy(scalar.mutableData(), x.data() + checkedOffset(x, index) * bytes, bytes);
  return scalar;
}

void store(Array &target, Numbers index, const Array &scalar) {
  if (scalar.rank() != 0 || scalar.dtype() != target.dtype())
    fail<InternalError>("cannot write {0}{1} as an element of type {2}", scalar.dtype(),
                        bracketed(scalar.shape()), target.dtype());
  int64_t bytes = scalar.bytes();
  // A target of rank 0 may be its own value.
  std::memmove(target.mutableData() + checkedOffset(target, index) * bytes, scalar.data(), bytes);
}

} // namespace tenon::arrays
