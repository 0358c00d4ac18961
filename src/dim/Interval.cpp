#include "dim/Interval.h"

namespace tenon {
namespace {

using Bound = Interval::Bound;
constexpr Bound infinity = Interval::infinity;
/// Finite bounds stay below this, so that sums of them cannot be mistaken for infinities.
constexpr Bound limit = Bound{1} << 100;

Interval widened(Bound low, Bound high) {
  return {low < -limit ? -infinity : std::min(low, limit),
          high > limit ? infinity : std::max(high, -limit)};
}

Bound multiply(Bound a, Bound b) {
  Bound result = 0;
  if (__builtin_mul_overflow(a, b, &result))
    return (a < 0) == (b < 0) ? infinity : -infinity;
  return result;
}

/// For a positive divisor.
Bound divide(Bound a, Bound b) {
  if (a == infinity || a == -infinity)
    return a;
  return a / b - (a % b < 0 ? 1 : 0);
}

} // namespace

Interval operator+(Interval a, Interval b) { return widened(a.low + b.low, a.high + b.high); }

Interval operator*(Interval a, Interval b) {
  auto [low, high] = std::minmax({multiply(a.low, b.low), multiply(a.low, b.high),
                                  multiply(a.high, b.low), multiply(a.high, b.high)});
  return widened(low, high);
}

Interval floorDiv(Interval a, Interval b) {
  if (b.low < 0 || b.high < 1)
    return a * Interval{-1, 1};
  Bound smallest = std::max<Bound>(b.low, 1);
  return {std::min(divide(a.low, smallest), divide(a.low, b.high)),
          std::max(divide(a.high, smallest), divide(a.high, b.high))};
}

} // namespace tenon
