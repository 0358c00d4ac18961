#include "StateTensor.h"

#include <algorithm>
#include <cstring>
#include <new>

namespace tenon::runtime {

/// An odd multiple of a vector's lanes: a power of two would put every row in the same cache sets.
static int64_t capacityFor(int64_t length) {
  constexpr int64_t lanes = 16;
  return (((length + length / 2) / lanes + 1) | 1) * lanes;
}

/// With less to spare, a window that slides would soon have to be moved again.
static bool leavesRoomToSlide(int64_t capacity, int64_t length) {
  return capacity - length >= length / 4;
}

int64_t StateTensor::bytesOf(Shape shape) const {
  if (std::ranges::find(shape, 0) != shape.end())
    return 0;
  int64_t bytes = elementBytes;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(bytes, size, &bytes))
      throw std::bad_alloc();
  return bytes;
}

int64_t StateTensor::blockBytes(Shape storedShape) const {
  int64_t bytes = bytesOf(storedShape);
  if (lengthAxis && bytes > 0 &&
      __builtin_add_overflow(bytes, bytesOf(storedShape.subspan(*lengthAxis)), &bytes))
    throw std::bad_alloc();
  return bytes;
}

void StateTensor::allocate(Shape shape, Shape storedShape, int64_t spareBytes) {
  if (int64_t bytes = blockBytes(storedShape); !block || block.size() < bytes) {
    Block larger(bytes + spareBytes);
    if (!larger)
      throw std::bad_alloc();
    block = std::move(larger);
  }
  sizes.assign(shape.begin(), shape.end());
  stored.assign(storedShape.begin(), storedShape.end());
  elements = block.data();
  origin = 0;
  isBorrowed = false;
  output.reset();
}

void StateTensor::setZeros(Shape shape) {
  allocate(shape, shape);
  std::memset(block.data(), 0, bytesOf(shape));
}

void StateTensor::setCopy(Shape shape, const void *dense) {
  allocate(shape, shape);
  copy(shape, static_cast<const std::byte *>(dense), shape, block.data(), shape);
}

void StateTensor::setBorrowed(Shape shape, const void *dense) {
  sizes.assign(shape.begin(), shape.end());
  stored = sizes;
  elements = static_cast<const std::byte *>(dense);
  origin = 0;
  isBorrowed = true;
  output.reset();
}

void StateTensor::adopt(Shape shape, OwnedOutput dense) noexcept {
  std::ranges::copy(shape, sizes.begin());
  std::ranges::copy(shape, stored.begin());
  output = std::move(dense);
  elements = static_cast<const std::byte *>(output.get());
  origin = 0;
  isBorrowed = false;
}

void StateTensor::repack(Shape storedShape, int64_t newOrigin, int64_t spareBytes) {
  StateTensor moved(elementBytes, lengthAxis);
  moved.allocate(sizes, storedShape, spareBytes);
  moved.origin = newOrigin;
  if (newOrigin > 0 && bytesOf(storedShape) > 0)
    moved.elements += newOrigin * moved.strideOf(lengthAxis.value_or(0));
  copy(sizes, elements, stored, moved.makeWritable(), storedShape);
  *this = std::move(moved);
}

void StateTensor::shift(int64_t newOrigin) {
  std::byte *place = block.data() + newOrigin * strideOf(lengthAxis.value_or(0));
  copy(sizes, elements, stored, place, stored);
  elements = place;
  origin = newOrigin;
}

void StateTensor::makeDense() {
  if (stored != sizes)
    repack(sizes);
}

std::byte *StateTensor::makeWritable() {
  if (isBorrowed)
    repack(sizes);
  return const_cast<std::byte *>(elements);
}

void StateTensor::reserve(int64_t axis, int64_t length) {
  // Two entry points may append along different axes.
  if (axis != lengthAxis) {
    makeDense();
    lengthAxis = axis;
  }
  std::vector<int64_t> wanted = sizes;
  wanted[axis] = stored[axis];
  if (isInBlock() && wanted == stored && block.size() >= blockBytes(stored)) {
    if (origin + length <= stored[axis])
      return;
    if (leavesRoomToSlide(stored[axis], length))
      return shift(0);
  }

  wanted[axis] = 1;
  // An empty tensor, as after a reset, reuses the memory that it had.
  if (int64_t positionBytes = blockBytes(wanted);
      sizes[axis] == 0 && positionBytes > 0 && block.size() / positionBytes >= length) {
    wanted[axis] = block.size() / positionBytes;
    return allocate(std::vector(sizes), wanted);
  }
  wanted[axis] = capacityFor(length);
  repack(wanted);
}

int64_t StateTensor::bytesToAppend(int64_t axis, int64_t length) const {
  std::vector<int64_t> added = sizes;
  added[axis] = std::max<int64_t>(length - sizes[axis], 0);
  return bytesOf(added);
}

void StateTensor::keepLast(int64_t count) noexcept {
  if (!lengthAxis || count >= length())
    return;
  int64_t dropped = length() - count;
  if (std::ranges::find(stored, 0) == stored.end())
    elements += dropped * strideOf(*lengthAxis);
  origin += dropped;
  sizes[*lengthAxis] = count;
}

OwnedOutput StateTensor::denseCopy() const {
  OwnedOutput dense(allocateOutput(bytesOf(sizes)));
  if (!dense)
    throw std::bad_alloc();
  copy(sizes, elements, stored, static_cast<std::byte *>(dense.get()), sizes);
  return dense;
}

StateTensor StateTensor::gather(int64_t axis, Shape positions) const {
  std::vector<int64_t> shape = sizes, storedShape = stored, one = sizes;
  shape[axis] = storedShape[axis] = std::ssize(positions);
  one[axis] = 1;
  StateTensor result(elementBytes, lengthAxis);
  result.allocate(shape, storedShape);
  if (bytesOf(shape) == 0)
    return result;
  int64_t stride = strideOf(axis);
  for (int64_t index = 0; index < std::ssize(positions); ++index)
    copy(one, elements + positions[index] * stride, stored, result.block.data() + index * stride,
         storedShape);
  return result;
}

bool StateTensor::canGatherInPlace(int64_t axis, Shape positions) const {
  int64_t count = std::ssize(positions);
  return axis == 0 && lengthAxis != 0 && !isBorrowed && count <= sizes[0] &&
         std::ranges::all_of(positions, [&](int64_t source) {
           return source >= count || positions[source] == source;
         });
}

void StateTensor::gatherInPlace(Shape positions) {
  Shape row = Shape(sizes).subspan(1), storedRow = Shape(stored).subspan(1);
  for (int64_t index = 0; index < std::ssize(positions); ++index)
    if (positions[index] != index)
      copy(row, elements + positions[index] * strideOf(0), storedRow,
           makeWritable() + index * strideOf(0), storedRow);
  sizes[0] = stored[0] = std::ssize(positions);
}

std::vector<int64_t> StateTensor::shapeWith(const Rows &rows) const {
  std::vector<int64_t> shape = rows.tensor.sizes;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = std::max(shape[axis], sizes[axis]);
  shape[rows.axis] = sizes[rows.axis] + rows.count;
  return shape;
}

void StateTensor::makeRoomFor(const Rows &rows) {
  std::vector<int64_t> wanted = shapeWith(rows);
  int64_t padding = 0;
  if (lengthAxis) {
    int64_t &size = wanted[*lengthAxis];
    padding = size - length();
    size = size <= stored[*lengthAxis] ? stored[*lengthAxis] : capacityFor(size);
  }
  // The size of the first axis is in no stride, so rows along it can be added where the block is.
  int64_t first = rows.axis == 0 ? 1 : 0;
  if (!isInBlock() || block.size() < blockBytes(wanted) ||
      !std::equal(wanted.begin() + first, wanted.end(), stored.begin() + first))
    return repack(wanted, padding, rows.axis == 0 ? bytesOf(wanted) / 2 : 0);
  if (origin < padding)
    shift(padding);
}

std::byte *StateTensor::padAround(Shape filled, std::byte *place, int64_t batchAxis) {
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (axis == batchAxis)
      continue;
    std::vector<int64_t> zeros = sizes;
    zeros[batchAxis] = filled[batchAxis];
    zeros[axis] -= filled[axis];
    copy(zeros, nullptr, stored, place + (axis == lengthAxis ? 0 : filled[axis] * strideOf(axis)),
         stored);
  }
  return lengthAxis ? place + (length() - filled[*lengthAxis]) * strideOf(*lengthAxis) : place;
}

void StateTensor::add(const Rows &rows) {
  std::vector<int64_t> added = rows.tensor.sizes, old = std::exchange(sizes, shapeWith(rows));
  added[rows.axis] = rows.count;
  stored[rows.axis] = sizes[rows.axis];
  int64_t padding = lengthAxis ? length() - old[*lengthAxis] : 0;
  origin -= padding;
  if (bytesOf(sizes) == 0)
    return;
  elements -= padding * strideOf(lengthAxis.value_or(0));
  padAround(old, makeWritable(), rows.axis);
  std::byte *place =
      padAround(added, makeWritable() + old[rows.axis] * strideOf(rows.axis), rows.axis);
  copy(added, rows.tensor.elements + rows.first * rows.tensor.strideOf(rows.axis),
       rows.tensor.stored, place, stored);
}

void StateTensor::copy(Shape extents, const std::byte *from, Shape fromShape, std::byte *to,
                       Shape toShape) const {
  int64_t bytes = bytesOf(extents);
  if (bytes == 0)
    return;
  if (extents.empty() || (std::ranges::equal(extents.subspan(1), fromShape.subspan(1)) &&
                          std::ranges::equal(extents.subspan(1), toShape.subspan(1)))) {
    from ? std::memmove(to, from, bytes) : std::memset(to, 0, bytes);
    return;
  }
  fromShape = fromShape.subspan(1);
  toShape = toShape.subspan(1);
  int64_t fromStride = from ? bytesOf(fromShape) : 0, toStride = bytesOf(toShape);
  for (int64_t index = 0; index < extents[0]; ++index)
    copy(extents.subspan(1), from + index * fromStride, fromShape, to + index * toStride, toShape);
}

} // namespace tenon::runtime
