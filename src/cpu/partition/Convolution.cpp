#include "cpu/partition/Convolution.h"

#include "cpu/partition/Gemm.h"

namespace tenon::cpu {

int64_t mostWinogradTiles(int64_t weightBytes, int64_t mr, const CacheSizes &caches) {
  // Each block reads all the weights. If they are near, a block can be small enough for its points
  // to stay in L2. Weights that come from further away need more tiles to pay for that.
  constexpr int64_t stripsForNearWeights = 4;
  constexpr int64_t stripsForFarWeights = 9;
  return mr * (weightBytes <= 2 * caches.l2 ? stripsForNearWeights : stripsForFarWeights);
}

Partition partitionWinograd(Dim tiles, int64_t mostTiles, int64_t filters, int64_t mr, int64_t nc,
                            const Machine &machine) {
  // Threads that share a block's filters each transform its inputs, so that is the last resort.
  Dim threads = machine.threads;
  Dim strips = ceilDiv(tiles, mr);
  Dim needed = ceilDiv(tiles, mostTiles);
  Dim hasManyTiles = min(needed - 2, strips - 2 * threads);
  Dim shares = select(hasManyTiles, 1, min(ceilDiv(filters, nc), threads));
  Dim blocks = select(hasManyTiles, ceilDiv(needed, threads) * threads,
                      clamp(floorDiv(threads, shares), needed, strips));
  return {{Split::evenly(tiles, mr, blocks), Split::evenly(filters, nc, shares)}};
}

Partition partitionDepthwise(const DepthwiseShape &shape) {
  constexpr int64_t tilesInItem = 16;
  // The least work for a thread to take, in multiplications: a few microseconds.
  constexpr int64_t leastProducts = 1 << 16;
  // Many channels come with few pixels, and are shared out in blocks as in the GEMMs around them.
  Dim block = shape.hasManyChannels ? mostBlockColumns : shape.channels;
  int64_t span = shape.tile * tilesInItem;

  // The batch leads, so that no item divides by it.
  Partition partition;
  for (Dim extent : shape.outer)
    partition.axes.push_back(Split::byUnit(extent));
  partition.axes.insert(partition.axes.begin() + 1, Split::byUnit(shape.channels, block));
  partition.axes.push_back(Split::evenly(shape.length, shape.tile, ceilDiv(shape.length, span)));
  partition.grain = grainFor(min(shape.length, span) * block * shape.taps, leastProducts);
  return partition;
}

} // namespace tenon::cpu
