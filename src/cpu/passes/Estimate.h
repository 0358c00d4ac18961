#pragma once

#include "dim/Dim.h"

namespace tenon::cpu {

/// Threads share out the rows of a kernel with reductions. With fewer rows than this, and more
/// elements than that, it is better cut in two.
inline constexpr double fewestRows = 8;
inline constexpr double largestSerialKernel = 1 << 16;

/// The value of `dim` at a typical size of its symbols, for choices that only speed depends on.
inline double estimate(Dim dim) {
  constexpr int64_t typicalSize = 64;
  try {
    return static_cast<double>(
        std::max<int64_t>(evaluate(dim, [](Dim) { return typicalSize; }), 1));
  } catch (const DimOverflow &) {
    return static_cast<double>(INT64_MAX);
  }
}

inline double estimateCount(ArrayRef<Dim> shape) {
  double count = 1;
  for (Dim dim : shape)
    count *= estimate(dim);
  return count;
}

} // namespace tenon::cpu
