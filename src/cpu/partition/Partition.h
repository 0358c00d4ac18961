/// How a kernel's work is cut into items, which the threads share out.
///
/// Everything here is a pure function of extents, threads and cache sizes. The results are `Dim`s,
/// since extents and threads may be known only at run time. The number of threads changes how the
/// result is cut, but never how a sum is, so it cannot change a value.

#pragma once

#include "cpu/target/Target.h"
#include "dim/Dim.h"

namespace tenon::cpu {

struct Machine {
  Dim threads;
  CacheSizes caches;
};

template <typename Number> struct Range {
  Number begin;
  Number end;
};

/// One axis, cut into `parts` at multiples of `unit`.
struct Split {
  Dim extent;
  Dim unit;
  Dim parts;
  /// Whether a part may have several units. The parts then differ by at most one.
  bool isEven = false;

  /// One part for each unit.
  static Split byUnit(Dim extent, Dim unit = 1) { return {extent, unit, ceilDiv(extent, unit)}; }
  static Split evenly(Dim extent, Dim unit, Dim parts) { return {extent, unit, parts, true}; }
  /// For the axis of a sum: as few parts as are at most `longest`, of about one length, and at
  /// least one. It takes no `Machine`, so the order of additions depends on the shape alone.
  static Split ofReduction(Dim extent, Dim longest, int64_t unit);

  /// `Number` is a value in emitted code, or a plain one in tests. `valueOf` makes one of a `Dim`.
  template <typename Number> Range<Number> part(Number number, auto valueOf) const {
    Number total = valueOf(extent), step = valueOf(unit);
    if (!isEven)
      return {number * step, atMost(number * step + step, total)};
    // The first parts are the larger ones, since the last may end in a short unit.
    Number units = quotient(total + step - valueOf(1), step);
    Number each = quotient(units, valueOf(parts)), more = units - each * valueOf(parts);
    auto cut = [&](Number at) { return atMost((at * each + atMost(at, more)) * step, total); };
    return {cut(number), cut(number + valueOf(1))};
  }
};

/// An item is one part of each axis. Neighbouring items go to the same thread.
struct Partition {
  /// Items count through these in row-major order.
  SmallVector<Split, 4> axes;
  /// The fewest items that are worth handing to a thread.
  Dim grain = 1;
  /// Where this is not negative, the last two axes change places in that order.
  Dim swapsLastAxes = -1;

  Dims counts() const;
  Dim items() const { return product(counts()); }

  /// The range of `item` on each axis. See `Split::part`.
  template <typename Number> SmallVector<Range<Number>, 4> locate(Number item, auto valueOf) const {
    auto numbers = llvm::map_to_vector<4>(counts(), valueOf);
    auto swap = [&] {
      if (swapsLastAxes == -1)
        return;
      auto isSwapped = valueOf(swapsLastAxes) >= valueOf(0);
      Number inner = numbers.back(), outer = numbers.end()[-2];
      numbers.back() = select(isSwapped, outer, inner);
      numbers.end()[-2] = select(isSwapped, inner, outer);
    };
    swap();
    for (Number &count : llvm::reverse(llvm::drop_begin(numbers))) {
      Number above = quotient(item, count);
      count = item - above * count;
      item = above;
    }
    numbers.front() = item;
    swap();
    SmallVector<Range<Number>, 4> ranges;
    for (auto [axis, number] : llvm::zip_equal(axes, numbers))
      ranges.push_back(axis.part(number, valueOf));
    return ranges;
  }
};

/// The least work of a GEMM for a thread to take, in multiplications: a few microseconds.
inline constexpr int64_t leastProducts = 1 << 17;
/// With this many items for each thread, one left over hardly matters.
inline constexpr int64_t plentyOfItems = 6;

/// An axis that may be cut into `fewest` to `most` parts, each of which makes `across` items.
struct Cuts {
  Dim fewest, most, across;
  /// What the parts share out.
  Dim units;
  /// Starting an item takes as long as this many of them.
  int64_t startCost;
};

/// The parts with which `threads` finish soonest. Where items are few, those nearly fill whole
/// rounds.
Dim balancedParts(const Cuts &cuts, Dim threads);

/// The grain at which items of `work` each add up to `leastWork`.
inline Dim grainFor(Dim work, int64_t leastWork) { return ceilDiv(leastWork, max(work, 1)); }

/// Once `items` are worth sharing at all, more threads take fewer at a time, so that all have some.
Dim grainOn(Dim threads, Dim items, Dim grain);

} // namespace tenon::cpu
