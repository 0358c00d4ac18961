/// Cache blocking and partitions for GEMM. Depths count words: a float, two i16 or four bytes.

#pragma once

#include "cpu/partition/Partition.h"

namespace tenon::cpu {

/// NC: the most columns of a block of sums.
inline constexpr int64_t mostBlockColumns = 64;

/// MC: the most rows of a block of sums. They take up to 36 KB.
inline int64_t mostBlockRows(int64_t mr) { return std::min<int64_t>(24, 144 / mr) * mr; }

/// KC for packed weights. Two K blocks of them, the current and the prefetched, leave almost half
/// of L2 to the rows.
inline int64_t mostBlockDepth(const CacheSizes &caches) {
  return caches.l2 * 9 / 32 / (mostBlockColumns * 4);
}

/// KC for an operand that the kernel packs as it goes. A K block of it stays in L1.
inline int64_t mostRepackedDepth(const CacheSizes &caches) {
  return caches.l1 * 3 / 4 / (mostBlockColumns * 4);
}

/// For each of `batches`, `[m, k] x [k, n]`.
struct GemmShape {
  Dim batches, m, n, k;
  int64_t mr;
  /// The columns of a block, at most `mostBlockColumns`.
  int64_t nc;
  /// Not negative where the kernel runs as a GEMV of a packed weight.
  Dim isGemv = -1;
  /// The panels of a block, where such a GEMV has several strips.
  int64_t stripPanels = 1;
};

/// Whether a block of `rows` may end within a strip, and so need a microkernel of any height.
bool cutsStrips(Dim rows, int64_t mr);

/// The axes are the batch, the rows and the columns. An item is one block.
Partition partitionGemm(const GemmShape &shape, const Machine &machine);

/// The same for a kernel that converts the rows of an item first. To do that seldom, an item takes
/// as many blocks of columns as the threads allow.
Partition partitionGemmByRows(const GemmShape &shape, const Machine &machine);

/// The parts of the `depth` of a GEMV. There are several if it has few `columns` and much work.
Split splitGemvDepth(Dim columns, Dim depth);
/// Not negative where such a GEMV runs, and its panels alone would leave many threads idle.
Dim sharesGemvDepth(const GemmShape &shape, const Machine &machine);
/// The axes are then the columns and the `depth`.
Partition partitionGemvParts(const GemmShape &shape, const Split &depth, const Machine &machine);

} // namespace tenon::cpu
