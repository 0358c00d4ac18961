#include "cpu/partition/Attention.h"

#include "core/ir/Dot.h"

namespace tenon::cpu {

constexpr int64_t keysInUnit = 2 * panelWidth;

Split splitKeys(Dim keys) { return Split::ofReduction(keys, mostBlockKeys, keysInUnit); }

Split splitDecodingKeys(const AttentionShape &shape) {
  // So many blocks keep any number of threads up to 64 busy for two thirds of the time.
  constexpr int64_t plentyOfBlocks = 96;
  Dim longest = floorDiv(shape.batches * shape.keys, plentyOfBlocks * keysInUnit) * keysInUnit;
  return Split::ofReduction(shape.keys, clamp(longest, mostBlockKeys, mostDecodingKeys),
                            keysInUnit);
}

Dim mostItemQueries(const AttentionShape &shape, const CacheSizes &caches) {
  // With this many, packing the keys and values costs little, even where most are masked.
  constexpr int64_t plentyOfPanels = 128;
  constexpr int64_t fewestPanels = 4;
  // The queries and their sums pass through the cache once for each block, so they may exceed it.
  Dim panels =
      floorDiv(2 * caches.l2 / bytesInWord / panelWidth, max(shape.depth + shape.width, 1));
  return min(clamp(panels, fewestPanels, plentyOfPanels), ceilDiv(shape.rows, panelWidth)) *
         panelWidth;
}

Partition partitionQueries(const AttentionShape &shape, const Machine &machine) {
  // Under a causal mask items differ, so each thread should have a few, if they are long ones.
  constexpr int64_t itemsForThread = 4;
  constexpr int64_t longItem = 16;
  Dim panels = ceilDiv(shape.rows, panelWidth);
  Dim needed = ceilDiv(shape.rows, max(mostItemQueries(shape, machine.caches), 1));
  Dim wanted = ceilDiv(itemsForThread * (machine.threads - 1) + 1, max(shape.batches, 1));
  // Each item packs all the keys and values, which takes about as long as a panel does.
  Dim parts = balancedParts({.fewest = max(needed, min(wanted, floorDiv(panels, longItem))),
                             .most = panels,
                             .across = shape.batches,
                             .units = panels,
                             .startCost = 1},
                            machine.threads);
  Dim rows = floorDiv(panels, max(parts, 1)) * panelWidth;
  return {{Split::byUnit(shape.batches), Split::evenly(shape.rows, panelWidth, parts)},
          grainFor(rows * shape.keys * (shape.depth + shape.width), leastProducts)};
}

Partition partitionKeys(const AttentionShape &shape) {
  // Reading a key or a value takes as long as multiplying it by this many queries.
  constexpr int64_t fewestRowsOfWork = 8;
  Split keys = splitDecodingKeys(shape);
  Dim work = max(shape.rows, fewestRowsOfWork) * keys.unit * (shape.depth + shape.width);
  return {{Split::byUnit(shape.batches), keys}, grainFor(work, leastProducts)};
}

Partition partitionMerge(const AttentionShape &shape) {
  // The sums come from the caches of other threads, so few of them take a microsecond.
  constexpr int64_t leastSums = 1 << 11;
  return {{Split::byUnit(shape.batches), Split::byUnit(shape.rows)},
          grainFor(splitDecodingKeys(shape).parts * shape.width, leastSums)};
}

} // namespace tenon::cpu
