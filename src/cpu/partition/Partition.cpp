#include "cpu/partition/Partition.h"

namespace tenon::cpu {

Split Split::ofReduction(Dim extent, Dim longest, int64_t unit) {
  Dim parts = max(ceilDiv(extent, longest), 1);
  return {extent, ceilDiv(extent, parts * unit) * unit, parts};
}

Dim balancedParts(const Cuts &cuts, Dim threads) {
  // There are fewer parts than this, so one number can hold a time and then the parts.
  constexpr int64_t base = 1 << 24;
  Dim across = max(cuts.across, 1);
  Dim items = min(cuts.fewest * across, plentyOfItems * threads);
  Dim units = min(cuts.units, base);
  Dim best;
  for (int64_t more : {0, 1, 2, 6}) {
    Dim rounds = ceilDiv(items, threads) + more;
    Dim parts = max(min(floorDiv(rounds * threads, across), cuts.most), 1);
    Dim choice = rounds * (ceilDiv(units, parts) + cuts.startCost) * base + parts;
    best = more == 0 ? choice : min(best, choice);
  }
  return select(mod(items, threads) - 1, max(mod(best, base), cuts.fewest), cuts.fewest);
}

Dim grainOn(Dim threads, Dim items, Dim grain) {
  // Handing out a piece takes about this share of a grain's time.
  constexpr int64_t finest = 8;
  return select(items - 2 * grain, clamp(ceilDiv(items, threads), ceilDiv(grain, finest), grain),
                grain);
}

Dims Partition::counts() const {
  return llvm::map_to_vector<4>(axes, [](const Split &axis) { return axis.parts; });
}

} // namespace tenon::cpu
