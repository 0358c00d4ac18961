#include "cpu/partition/InPlaceGemm.h"

#include "core/ir/Dot.h"

namespace tenon::cpu {

Dim packedRowsOf(Dim rows) {
  // On Zen 3, so many rows of dot products take about as long as a whole panel.
  constexpr int64_t mostDotRows = 13;
  return min(floorDiv(rows + panelWidth - 1 - mostDotRows, panelWidth) * panelWidth, rows);
}

Partition partitionTransposedGemm(Dim rows, Dim columns, Dim depth, const Machine &machine) {
  Split across = Split::byUnit(columns, transposedBlockColumns);
  Dim panels = ceilDiv(rows, panelWidth);
  // Each block of rows waits for the right operand again, about as long as a panel takes.
  Dim blocks = balancedParts({.fewest = ceilDiv(rows, mostTransposedRows),
                              .most = panels,
                              .across = across.parts,
                              .units = panels,
                              .startCost = 1},
                             machine.threads);
  return {
      {Split::evenly(rows, panelWidth, blocks), across},
      grainFor(clamp(rows, panelWidth, mostTransposedRows) * across.unit * depth, leastProducts)};
}

Partition partitionRowPacking(Dim rows, Dim depth) {
  // Packing a float takes about as long as eight products.
  constexpr int64_t steps = leastProducts / 8 / panelWidth;
  return {{Split::byUnit(rows, panelWidth), Split::byUnit(depth, steps)}, grainFor(depth, steps)};
}

Partition partitionOuterProducts(Dim columns, Dim depth, const Machine &machine) {
  // Memory gives long runs fastest, so they are cut only to keep the threads busy.
  Dim rounds = ceilDiv(columns, mostOuterColumns * machine.threads);
  Dim blocks = min(rounds * machine.threads, ceilDiv(columns, mostBlockColumns));
  // Reading a weight takes about as long as eight products.
  return {{Split::evenly(columns, mostBlockColumns, blocks)},
          grainFor(floorDiv(columns, blocks) * depth, leastProducts / 8)};
}

} // namespace tenon::cpu
