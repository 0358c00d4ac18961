#pragma once

#include <algorithm>

namespace tenon {

/// Bounds on an integer. Arithmetic widens a bound that grows too large, and so never overflows.
struct Interval {
  using Bound = __int128;
  static constexpr Bound infinity = Bound{1} << 120;

  Bound low = -infinity;
  Bound high = infinity;

  static Interval of(Bound value) { return {value, value}; }
  bool isPoint() const { return low == high; }
  bool contains(Bound value) const { return low <= value && value <= high; }

  Interval meet(Interval other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  Interval join(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
/// The divisor is taken not to be 0.
Interval floorDiv(Interval a, Interval b);

} // namespace tenon
