#pragma once

#include "support/DType.h"

#include <cstring>
#include <memory>

namespace tenon {

using Sizes = SmallVector<int64_t, 4>;

/// The product of `sizes`. Throws an `Error` if one is negative or the product overflows.
int64_t countOf(ArrayRef<int64_t> sizes);

/// The concrete elements of a tensor: dense, row-major and little-endian. Copies share them.
/// Arrays over a mapped file are not aligned, so reach elements through `get` and `set`.
class Array {
public:
  Array() = default;

  static Array zeros(DType dtype, ArrayRef<int64_t> shape);
  /// An array over `data`, which `owner` keeps alive.
  static Array borrow(DType dtype, ArrayRef<int64_t> shape, const void *data,
                      std::shared_ptr<const void> owner);
  /// Each value is converted as by `setInteger` or `setReal`.
  static Array ofIntegers(DType dtype, ArrayRef<int64_t> shape, ArrayRef<int64_t> values);
  static Array ofReals(DType dtype, ArrayRef<int64_t> shape, ArrayRef<double> values);

  DType dtype() const { return type; }
  ArrayRef<int64_t> shape() const { return sizes; }
  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  int64_t count() const { return elements; }
  int64_t bytes() const { return elements * bytesOf(type); }
  const char *data() const { return start; }
  /// Only for an array that the caller has just made.
  char *mutableData() { return const_cast<char *>(start); }

  /// The same bytes under another type and shape of the same total size.
  Array viewed(DType dtype, ArrayRef<int64_t> shape) const;

  template <typename T> T get(int64_t index) const {
    T value;
    std::memcpy(&value, start + index * sizeof(T), sizeof(T));
    return value;
  }
  template <typename T> void set(int64_t index, T value) {
    std::memcpy(mutableData() + index * sizeof(T), &value, sizeof(T));
  }

  /// An element of an integer or boolean array. A `U64` and a narrow type give their bits.
  int64_t integer(int64_t index) const;
  /// An element of any array.
  double real(int64_t index) const;
  /// Wraps to an integer type, and rounds to a float type.
  void setInteger(int64_t index, int64_t value);
  /// Rounds to the nearest float. To an integer type it truncates and saturates, and NaN gives 0.
  void setReal(int64_t index, double value);

private:
  DType type = DType::F32;
  Sizes sizes;
  int64_t elements = 0;
  const char *start = nullptr;
  std::shared_ptr<const void> owner;
};

} // namespace tenon
