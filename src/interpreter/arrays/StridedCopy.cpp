#include "interpreter/arrays/StridedCopy.h"

#include "interpreter/arrays/Indexing.h"

namespace tenon::arrays {
namespace {

/// Strides are in bytes.
struct Axis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

/// A cache line of f32. More rows than this, a power of two apart, would evict each other.
constexpr int64_t tileSide = 16;

/// Copies units of `bytes`, which is `FixedBytes` unless that is 0.
template <int64_t FixedBytes>
void copyPlane(const char *source, char *target, Axis rows, Axis columns, int64_t bytes) {
  int64_t width = rows.size == 1 ? columns.size : tileSide;
  for (int64_t top = 0; top < rows.size; top += tileSide)
    for (int64_t left = 0; left < columns.size; left += width) {
      int64_t bottom = std::min(top + tileSide, rows.size);
      int64_t right = std::min(left + width, columns.size);
      for (int64_t row = top; row < bottom; ++row)
        for (int64_t column = left; column < right; ++column)
          std::memcpy(target + row * rows.to + column * columns.to,
                      source + row * rows.from + column * columns.from,
                      FixedBytes ? FixedBytes : bytes);
    }
}

auto planeCopierFor(int64_t bytes) {
  switch (bytes) {
  case 1:
    return copyPlane<1>;
  case 2:
    return copyPlane<2>;
  case 4:
    return copyPlane<4>;
  case 8:
    return copyPlane<8>;
  default:
    return copyPlane<0>;
  }
}

/// Drops the axes of size 1, and joins neighbours that step as one axis on both sides.
SmallVector<Axis, 4> mergedAxes(ArrayRef<int64_t> extents, const Placement &from,
                                const Placement &to, int64_t bytes) {
  SmallVector<Axis, 4> axes;
  for (auto [size, fromStride, toStride] : llvm::zip_equal(extents, from.strides, to.strides)) {
    if (size == 1)
      continue;
    Axis axis{size, fromStride * bytes, toStride * bytes};
    if (!axes.empty() && axes.back().from == axis.from * size && axes.back().to == axis.to * size)
      axis.size *= axes.pop_back_val().size;
    axes.push_back(axis);
  }
  return axes;
}

/// Removes the axis along which the source is densest, if it is denser than along `columns`.
/// Tiles over the two then use whole cache lines on both sides.
Axis takeRows(SmallVector<Axis, 4> &axes, Axis columns) {
  Axis *densest = nullptr;
  for (Axis &axis : axes)
    if (axis.from != 0 && std::abs(axis.from) < std::abs((densest ? *densest : columns).from))
      densest = &axis;
  if (!densest)
    return {};
  Axis rows = *densest;
  axes.erase(densest);
  return rows;
}

} // namespace

void copyBox(ArrayRef<int64_t> extents, const Array &source, const Placement &from, Array &target,
             const Placement &to) {
  if (llvm::is_contained(extents, 0))
    return;
  int64_t bytes = bytesOf(source.dtype());
  const char *sourceStart = source.data() + from.offset * bytes;
  char *targetStart = target.mutableData() + to.offset * bytes;

  SmallVector<Axis, 4> axes = mergedAxes(extents, from, to, bytes);
  if (!axes.empty() && axes.back().from == bytes && axes.back().to == bytes)
    bytes *= axes.pop_back_val().size;
  Axis columns = axes.empty() ? Axis{} : axes.pop_back_val();
  Axis rows = takeRows(axes, columns);

  Sizes sizes, fromStrides, toStrides;
  for (const Axis &axis : axes) {
    sizes.push_back(axis.size);
    fromStrides.push_back(axis.from);
    toStrides.push_back(axis.to);
  }
  auto copy = planeCopierFor(bytes);
  forEachIndex(sizes, [&](ArrayRef<int64_t> index) {
    copy(sourceStart + offsetOf(index, fromStrides), targetStart + offsetOf(index, toStrides), rows,
         columns, bytes);
  });
}

} // namespace tenon::arrays
