#pragma once

#include "Block.h"
#include "OutputMemory.h"

#include <memory>
#include <span>
#include <vector>

namespace tenon::runtime {

struct FreeOutput {
  void operator()(void *data) const { freeOutput(data); }
};
using OwnedOutput = std::unique_ptr<void, FreeOutput>;

/// A tensor that may have room to spare along one axis. Whatever fails for lack of memory throws
/// `std::bad_alloc`, and leaves the elements as they were.
class StateTensor {
public:
  explicit StateTensor(int64_t elementBytes) : elementBytes(elementBytes) {}

  const void *data() const { return elements; }
  const std::vector<int64_t> &shape() const { return sizes; }
  /// The shape of the memory: `shape`, with the capacity in place of one size.
  const std::vector<int64_t> &storedShape() const { return stored; }

  void setZeros(std::span<const int64_t> shape);
  void setCopy(std::span<const int64_t> shape, const void *dense);
  /// Reads `dense`, which must outlive this, until it is made writable.
  void setBorrowed(std::span<const int64_t> shape, const void *dense);
  void adopt(std::span<const int64_t> shape, OwnedOutput dense) noexcept;

  void makeDense();
  std::byte *makeWritable();
  /// Makes room for `length` positions along `axis`. The capacity grows geometrically.
  void reserve(int64_t axis, int64_t length);
  int64_t bytesOf(std::span<const int64_t> shape) const;
  int64_t bytesToAppend(int64_t axis, int64_t length) const;
  /// `length` is within the capacity.
  void setLength(int64_t axis, int64_t length) { sizes[axis] = length; }

  OwnedOutput denseCopy() const;
  /// The tensor whose position `i` along `axis` is this one's `positions[i]`.
  StateTensor gather(int64_t axis, std::span<const int64_t> positions) const;

private:
  void allocate(std::span<const int64_t> shape, std::span<const int64_t> storedShape);
  void repack(std::span<const int64_t> storedShape);
  /// Copies the elements that `extents` spans, between memory of two shapes.
  void copy(std::span<const int64_t> extents, const std::byte *from,
            std::span<const int64_t> fromShape, std::byte *to,
            std::span<const int64_t> toShape) const;

  int64_t elementBytes;
  std::vector<int64_t> sizes, stored;
  /// In `block`, in `output`, or borrowed.
  const std::byte *elements = nullptr;
  Block block;
  OwnedOutput output;
};

} // namespace tenon::runtime
