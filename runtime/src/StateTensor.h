#pragma once

#include "Block.h"
#include "OutputMemory.h"

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tenon::runtime {

struct FreeOutput {
  void operator()(void *data) const { freeOutput(data); }
};
using OwnedOutput = std::unique_ptr<void, FreeOutput>;

/// A tensor that may have room to spare: before and after its positions along the length axis, and
/// after its last row. Whatever fails for lack of memory throws `std::bad_alloc`, and leaves the
/// elements as they were.
class StateTensor {
public:
  using Shape = std::span<const int64_t>;

  StateTensor(int64_t elementBytes, std::optional<int64_t> lengthAxis)
      : elementBytes(elementBytes), lengthAxis(lengthAxis) {}

  const void *data() const { return elements; }
  const std::vector<int64_t> &shape() const { return sizes; }
  /// The shape that gives the strides: `shape`, with the capacity in place of one size.
  const std::vector<int64_t> &storedShape() const { return stored; }
  /// The size of the length axis, or 0 without one.
  int64_t length() const { return lengthAxis ? sizes[*lengthAxis] : 0; }

  void setZeros(Shape shape);
  void setCopy(Shape shape, const void *dense);
  /// Reads `dense`, which must outlive this, until it is made writable.
  void setBorrowed(Shape shape, const void *dense);
  void adopt(Shape shape, OwnedOutput dense) noexcept;

  void makeDense();
  std::byte *makeWritable();
  /// Makes room for `length` positions along `axis`. The capacity grows geometrically.
  void reserve(int64_t axis, int64_t length);
  int64_t bytesOf(Shape shape) const;
  int64_t bytesToAppend(int64_t axis, int64_t length) const;
  /// `length` is within the capacity.
  void setLength(int64_t axis, int64_t length) { sizes[axis] = length; }
  /// Drops positions from the start of the length axis, without a copy.
  void keepLast(int64_t count) noexcept;

  OwnedOutput denseCopy() const;
  /// The tensor whose position `i` along `axis` is this one's `positions[i]`.
  StateTensor gather(int64_t axis, Shape positions) const;
  /// Whether the positions that change can be overwritten, as no other is a copy of one of them.
  bool canGatherInPlace(int64_t axis, Shape positions) const;
  /// Along the first axis. Only the positions that change are copied.
  void gatherInPlace(Shape positions);

  /// `count` neighbouring positions of a tensor's batch axis.
  struct Rows {
    const StateTensor &tensor;
    int64_t axis;
    int64_t first;
    int64_t count;
  };
  /// The half of `add` that can fail. The elements stay as they are.
  void makeRoomFor(const Rows &rows);
  /// Puts `rows` after this tensor's. Whichever is shorter gets zeros: at the start of the length
  /// axis, and at the end of any other.
  void add(const Rows &rows);

private:
  void allocate(Shape shape, Shape storedShape, int64_t spareBytes = 0);
  void repack(Shape storedShape, int64_t newOrigin = 0, int64_t spareBytes = 0);
  /// The bytes that a block needs, so that `storedShape` lies inside it from any origin.
  int64_t blockBytes(Shape storedShape) const;
  int64_t strideOf(int64_t axis) const { return bytesOf(Shape(stored).subspan(axis + 1)); }
  bool isInBlock() const { return !output && !isBorrowed; }
  /// Moves the elements inside their block.
  void shift(int64_t newOrigin);
  std::vector<int64_t> shapeWith(const Rows &rows) const;
  /// Fills the rows at `place` with zeros, except for `filled`. Returns where that starts.
  std::byte *padAround(Shape filled, std::byte *place, int64_t batchAxis);
  /// Copies the elements that `extents` spans, between memory of two shapes. Null gives zeros.
  void copy(Shape extents, const std::byte *from, Shape fromShape, std::byte *to,
            Shape toShape) const;

  int64_t elementBytes;
  std::optional<int64_t> lengthAxis;
  std::vector<int64_t> sizes, stored;
  /// In `block`, in `output`, or borrowed.
  const std::byte *elements = nullptr;
  /// The unused positions before `elements` along the length axis.
  int64_t origin = 0;
  bool isBorrowed = true;
  Block block;
  OwnedOutput output;
};

} // namespace tenon::runtime
