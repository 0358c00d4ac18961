/// Partitions for the convolutions that are no plain GEMM.

#pragma once

#include "cpu/partition/Partition.h"

namespace tenon::cpu {

/// The most tiles that a thread transforms at a time. `weightBytes` is for all the points.
int64_t mostWinogradTiles(int64_t weightBytes, int64_t mr, const CacheSizes &caches);

/// Not negative where each thread can have blocks of `tiles` to itself.
Dim hasManyWinogradTiles(Dim tiles, int64_t mostTiles, int64_t mr, const Machine &machine);
/// Those blocks, in units of `mr`.
Partition partitionWinograd(Dim tiles, int64_t mostTiles, int64_t mr, const Machine &machine);

struct DepthwiseShape {
  /// The batch, and the spatial axes but the last.
  Dims outer;
  Dim length;
  Dim channels;
  /// Whether the channels are known to be `manyChannels` or more.
  bool hasManyChannels;
  Dim taps;
  /// The neighbours along `length` that are computed together.
  int64_t tile;

  static constexpr int64_t manyChannels = 256;
};

/// The axes are the batch, the channels, the other outer axes, and the length.
Partition partitionDepthwise(const DepthwiseShape &shape);

} // namespace tenon::cpu
