#include "cpu/partition/Gemm.h"

#include "core/ir/Dot.h"

namespace tenon::cpu {
namespace {

/// Minimum block height: with fewer rows, loading B dominates.
constexpr int64_t fewestBlockRows = 12;
/// The same for a block whose rows are rounded first.
constexpr int64_t fewestRoundedRows = 18;
/// With this many rows each, threads split the rows and each reads all of B from L3. A thread then
/// reads only rows that it wrote in the kernel before. On Zen 3, starting from 24 gained nothing.
constexpr int64_t fewestOwnRows = 72;

Dim roundUp(Dim value, Dim multiple) { return ceilDiv(value, multiple) * multiple; }

/// GEMV gives each thread contiguous weight panels, limited by the accumulator buffer. Several
/// strips take a few panels in turn, while those are in the cache.
Dim gemvWidth(const GemmShape &shape, Dim threads) {
  int64_t mostPanels = mostBlockRows(shape.mr) / shape.mr * mostBlockColumns / panelWidth;
  Dim panels = max(ceilDiv(shape.n, panelWidth), 1);
  return select(shape.mr - shape.m,
                ceilDiv(panels, ceilDiv(panels, threads * mostPanels) * threads),
                shape.stripPanels) *
         panelWidth;
}

/// More and lower blocks, if the threads then finish `across` columns of them sooner.
Dim rebalanced(Dim rowBlocks, Dim across, const GemmShape &shape, Dim threads) {
  // Each block loads B again, which takes about half as long as a strip does.
  return balancedParts({.fewest = rowBlocks,
                        .most = ceilDiv(shape.m, std::max(fewestBlockRows, shape.mr)),
                        .across = across,
                        .units = shape.m,
                        .startCost = shape.mr / 2},
                       threads);
}

/// Low blocks are cut at any row, since a strip more or less would be much of their time.
Split splitRows(const GemmShape &shape, Dim blocks) {
  constexpr int64_t fewestWholeStrips = 10;
  return Split::evenly(shape.m,
                       cutsStrips(shape.m, shape.mr)
                           ? select(shape.m - blocks * fewestWholeStrips * shape.mr, shape.mr, 1)
                           : shape.mr,
                       blocks);
}

/// Fewer rows than MR take no less time, since they wait for B.
Dim grainOf(const GemmShape &shape, Dim columns) {
  return grainFor(clamp(shape.m, shape.mr, mostBlockRows(shape.mr)) * columns * shape.k,
                  leastProducts);
}

} // namespace

bool cutsStrips(Dim rows, int64_t mr) {
  // Matrix instructions take as long for part of a strip as for all of it.
  constexpr int64_t tallestVectorStrip = 8;
  return mr <= tallestVectorStrip && rows.constant().value_or(INT64_MAX) > fewestBlockRows;
}

Partition partitionGemm(const GemmShape &shape, const Machine &machine) {
  Dim threads = machine.threads;
  Split columns = Split::byUnit(shape.n, select(shape.isGemv, gemvWidth(shape, threads), shape.nc));

  // B may take a quarter of L3. A thread that is alone, or has whole batches, has its own rows
  // anyway.
  Dim ownsRows = min(min(shape.m - threads * fewestOwnRows, mod(shape.batches, threads) - 1),
                     machine.caches.l3 / 4 / bytesInWord - shape.n * shape.k);
  Dim rowBlocks = ceilDiv(shape.m, mostBlockRows(shape.mr));
  rowBlocks = select(ownsRows, roundUp(rowBlocks, threads), rowBlocks);
  rowBlocks = rebalanced(rowBlocks, shape.batches * columns.parts, shape, threads);

  // Neighbouring items share the larger operand, which a thread then reads once. With one block of
  // columns either order is the same, and a fixed one makes its columns constants.
  Dim columnsLead = min(min(columns.parts - 2, shape.n - shape.m), -1 - ownsRows);
  return {{Split::byUnit(shape.batches), splitRows(shape, rowBlocks), columns},
          grainOf(shape, columns.unit),
          columnsLead};
}

Partition partitionGemmByRows(const GemmShape &shape, const Machine &machine) {
  Dim threads = ceilDiv(machine.threads, max(shape.batches, 1));
  Dim columnBlocks = ceilDiv(shape.n, shape.nc);
  Dim rowBlocks = ceilDiv(shape.m, mostBlockRows(shape.mr));
  // Split the rows if there are many, or if the threads cannot share the columns equally.
  Dim isUneven = min(min(mod(columnBlocks, threads) - 1, shape.m - threads * fewestRoundedRows),
                     plentyOfItems * threads - columnBlocks);
  Dim splitsRows = max(shape.m - threads * fewestOwnRows, isUneven);
  // Otherwise split the columns. With under 1.5 blocks for a thread, split both.
  Dim splitsBoth = 3 * threads - 2 * columnBlocks - 1;
  rowBlocks =
      select(splitsRows, roundUp(rowBlocks, threads),
             select(splitsBoth, rebalanced(rowBlocks, columnBlocks, shape, threads), rowBlocks));
  Dim shares = min(select(splitsRows, 1, select(splitsBoth, columnBlocks, threads)), columnBlocks);
  return {{Split::byUnit(shape.batches), splitRows(shape, rowBlocks),
           Split::evenly(shape.n, shape.nc, shares)},
          grainOf(shape, floorDiv(shape.n, shares))};
}

Split splitGemvDepth(Dim columns, Dim depth) {
  // More would give each of 64 threads a panel.
  constexpr int64_t mostColumns = 63 * panelWidth;
  constexpr int64_t mostParts = 8, shortestPart = 160;
  // The kernel's loop takes up to this many steps at a time.
  constexpr int64_t unit = 32;
  if (!columns.constant() || columns.offset() > mostColumns ||
      columns.offset() * depth.offset() < leastProducts)
    return {depth, depth, 1};
  Split split = Split::ofReduction(
      depth, std::max(shortestPart, llvm::divideCeilSigned(depth.offset(), mostParts)), unit);
  return Split::byUnit(depth, split.unit);
}

Dim sharesGemvDepth(const GemmShape &shape, const Machine &machine) {
  Dim panels = ceilDiv(shape.n, panelWidth);
  // At least a quarter of the threads' time would be lost.
  return min(min(shape.isGemv, min(shape.m - 1, shape.mr - shape.m)),
             3 * roundUp(panels, machine.threads) - 4 * panels - 1);
}

Partition partitionGemvParts(const GemmShape &shape, const Split &depth, const Machine &machine) {
  Partition partition{{Split::byUnit(shape.n, panelWidth), depth}};
  partition.grain = ceilDiv(partition.items(), machine.threads);
  return partition;
}

} // namespace tenon::cpu
