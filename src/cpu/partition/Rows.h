/// Partitions for kernels that work row by row.

#pragma once

#include "cpu/partition/Partition.h"

namespace tenon::cpu {

/// How many elements of a loop nest are worth handing to a thread, if each takes `instructions`. It
/// is a multiple of `lanes`.
int64_t loopPieceLength(double instructions, int64_t lanes);

/// The axes are the first `shared` of `extents`. With `cutsLast`, the last of those is cut into
/// pieces of `pieceLength`.
Partition partitionLoops(ArrayRef<Dim> extents, size_t shared, bool cutsLast, int64_t pieceLength);

/// For a kernel that reads along `runAxis` and writes along the last. It has all of `extents`.
Partition partitionTransposing(ArrayRef<Dim> extents, size_t runAxis, int64_t pieceLength);

/// The rows that go through all the kernels of a group together. Two strips use each panel while it
/// is in L1. With more, the scores of 1,500 keys push those keys and their values out of 1 MB of
/// L2.
inline int64_t bandRows(int64_t mr) { return 2 * mr; }

struct GroupShape {
  Dim batches, rows;
  /// Of its first kernel.
  Dim columns;
  int64_t mr;
  bool hasGemm;
};

/// The axes are the batch and the rows.
Partition partitionGroup(const GroupShape &shape, const Machine &machine);

} // namespace tenon::cpu
