#include "cpu/partition/Rows.h"

namespace tenon::cpu {

int64_t loopPieceLength(double instructions, int64_t lanes) {
  // A few microseconds, once vectorised.
  constexpr double leastInstructions = 1 << 16;
  return static_cast<int64_t>(
      llvm::alignTo(static_cast<uint64_t>(leastInstructions / instructions) + 1, lanes));
}

Partition partitionLoops(ArrayRef<Dim> extents, size_t shared, bool cutsLast, int64_t pieceLength) {
  Partition partition;
  for (Dim extent : extents.take_front(shared))
    partition.axes.push_back(Split::byUnit(extent));
  Dim elementsInItem = product(extents.drop_front(shared));
  if (cutsLast) {
    partition.axes.back() = Split::byUnit(extents.back(), pieceLength);
    elementsInItem = min(extents.back(), pieceLength);
  }
  partition.grain = grainFor(elementsInItem, pieceLength);
  return partition;
}

Partition partitionTransposing(ArrayRef<Dim> extents, size_t runAxis, int64_t pieceLength) {
  // An item reads four cache lines of each column, and writes long runs of each row.
  constexpr int64_t rows = 64, columns = 256;
  Partition partition;
  for (Dim extent : extents)
    partition.axes.push_back(Split::byUnit(extent));
  partition.axes[runAxis] = Split::byUnit(extents[runAxis], rows);
  partition.axes.back() = Split::byUnit(extents.back(), columns);
  partition.grain =
      grainFor(min(extents[runAxis], rows) * min(extents.back(), columns), pieceLength);
  return partition;
}

Partition partitionGroup(const GroupShape &shape, const Machine &machine) {
  // Each item packs the keys and values of its batch, so batches are cut only to keep threads busy.
  constexpr int64_t itemsForThread = 3;
  // Reading the keys and values costs as much as this many rows do.
  constexpr int64_t fewestRowsOfWork = 24;
  // The least work for a thread to take: a few microseconds.
  constexpr int64_t leastElements = 1 << 12;

  Dim bands = ceilDiv(shape.rows, bandRows(shape.mr));
  Dim wanted = ceilDiv(itemsForThread * (machine.threads - 1) + 1, max(shape.batches, 1));
  Dim parts = shape.hasGemm ? min(wanted, bands) : min(shape.rows, max(wanted, bands));
  Dim rowsOfWork = max(floorDiv(shape.rows, max(parts, 1)), shape.hasGemm ? fewestRowsOfWork : 1);
  return {{Split::byUnit(shape.batches),
           Split::evenly(shape.rows, shape.hasGemm ? shape.mr : 1, parts)},
          grainFor(rowsOfWork * shape.columns, leastElements)};
}

} // namespace tenon::cpu
