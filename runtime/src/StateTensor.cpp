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

int64_t StateTensor::bytesOf(std::span<const int64_t> shape) const {
  if (std::ranges::find(shape, 0) != shape.end())
    return 0;
  int64_t bytes = elementBytes;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(bytes, size, &bytes))
      throw std::bad_alloc();
  return bytes;
}

void StateTensor::allocate(std::span<const int64_t> shape, std::span<const int64_t> storedShape) {
  if (int64_t bytes = bytesOf(storedShape); !block || block.size() < bytes) {
    Block larger(bytes);
    if (!larger)
      throw std::bad_alloc();
    block = std::move(larger);
  }
  sizes.assign(shape.begin(), shape.end());
  stored.assign(storedShape.begin(), storedShape.end());
  elements = block.data();
  output.reset();
}

void StateTensor::setZeros(std::span<const int64_t> shape) {
  allocate(shape, shape);
  std::memset(block.data(), 0, bytesOf(shape));
}

void StateTensor::setCopy(std::span<const int64_t> shape, const void *dense) {
  allocate(shape, shape);
  copy(shape, static_cast<const std::byte *>(dense), shape, block.data(), shape);
}

void StateTensor::setBorrowed(std::span<const int64_t> shape, const void *dense) {
  sizes.assign(shape.begin(), shape.end());
  stored = sizes;
  elements = static_cast<const std::byte *>(dense);
  output.reset();
}

void StateTensor::adopt(std::span<const int64_t> shape, OwnedOutput dense) noexcept {
  std::ranges::copy(shape, sizes.begin());
  std::ranges::copy(shape, stored.begin());
  output = std::move(dense);
  elements = static_cast<const std::byte *>(output.get());
}

void StateTensor::repack(std::span<const int64_t> storedShape) {
  StateTensor moved(elementBytes);
  moved.allocate(sizes, storedShape);
  copy(sizes, elements, stored, moved.block.data(), storedShape);
  *this = std::move(moved);
}

void StateTensor::makeDense() {
  if (stored != sizes)
    repack(sizes);
}

std::byte *StateTensor::makeWritable() {
  if (!output && elements != block.data())
    setCopy(std::vector(sizes), elements);
  return output ? static_cast<std::byte *>(output.get()) : block.data();
}

void StateTensor::reserve(int64_t axis, int64_t length) {
  bool fits = stored[axis] >= length && (output || elements == block.data());
  for (int64_t other = 0; other < std::ssize(sizes); ++other)
    fits &= other == axis || stored[other] == sizes[other];
  if (fits)
    return;

  std::vector<int64_t> wanted = sizes;
  wanted[axis] = 1;
  // An empty tensor, as after a reset, reuses the memory that it had.
  if (int64_t positionBytes = bytesOf(wanted);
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

OwnedOutput StateTensor::denseCopy() const {
  OwnedOutput dense(allocateOutput(bytesOf(sizes)));
  if (!dense)
    throw std::bad_alloc();
  copy(sizes, elements, stored, static_cast<std::byte *>(dense.get()), sizes);
  return dense;
}

StateTensor StateTensor::gather(int64_t axis, std::span<const int64_t> positions) const {
  std::vector<int64_t> shape = sizes, storedShape = stored, one = sizes;
  shape[axis] = storedShape[axis] = std::ssize(positions);
  one[axis] = 1;
  StateTensor result(elementBytes);
  result.allocate(shape, storedShape);
  if (bytesOf(shape) == 0)
    return result;
  int64_t stride = bytesOf(std::span(stored).subspan(axis + 1));
  for (int64_t index = 0; index < std::ssize(positions); ++index)
    copy(one, elements + positions[index] * stride, stored, result.block.data() + index * stride,
         storedShape);
  return result;
}

void StateTensor::copy(std::span<const int64_t> extents, const std::byte *from,
                       std::span<const int64_t> fromShape, std::byte *to,
                       std::span<const int64_t> toShape) const {
  int64_t bytes = bytesOf(extents);
  if (bytes == 0)
    return;
  if (extents.empty() || (std::ranges::equal(extents.subspan(1), fromShape.subspan(1)) &&
                          std::ranges::equal(extents.subspan(1), toShape.subspan(1)))) {
    std::memcpy(to, from, bytes);
    return;
  }
  fromShape = fromShape.subspan(1);
  toShape = toShape.subspan(1);
  int64_t fromStride = bytesOf(fromShape), toStride = bytesOf(toShape);
  for (int64_t index = 0; index < extents[0]; ++index)
    copy(extents.subspan(1), from + index * fromStride, fromShape, to + index * toStride, toShape);
}

} // namespace tenon::runtime
