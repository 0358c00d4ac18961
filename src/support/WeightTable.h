#pragma once

#include "support/Array.h"

#include <deque>

namespace tenon {

/// The large constants of a model, mostly over mapped files. IR refers to them by position, so
/// that they are never copied into an MLIR context and never printed.
class WeightTable {
public:
  /// Returns the position of `array`. The same bytes get the same position, whatever their shape.
  int64_t add(const Array &array) {
    auto [entry, isNew] = positions.try_emplace({array.data(), array.bytes()}, size());
    if (isNew)
      arrays.push_back(array);
    return entry->second;
  }

  const Array &operator[](int64_t position) const { return arrays[position]; }
  int64_t size() const { return std::ssize(arrays); }

private:
  std::deque<Array> arrays;
  DenseMap<std::pair<const char *, int64_t>, int64_t> positions;
};

} // namespace tenon
