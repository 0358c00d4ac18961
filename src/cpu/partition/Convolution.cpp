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

Dim hasManyWinogradTiles(Dim tiles, int64_t mostTiles, int64_t mr, const Machine &machine) {
  // With so many, the threads' shares differ by at most a quarter.
  constexpr int64_t stripsForThread = 4;
  // Tiles that fit one block should read the weights once, not once for each thread.
  return max(1 - machine.threads,
             min(tiles - mostTiles - 1, ceilDiv(tiles, mr) - stripsForThread * machine.threads));
}

Partition partitionWinograd(Dim tiles, int64_t mostTiles, int64_t mr, const Machine &machine) {
  Dim rounds = ceilDiv(tiles, mostTiles * machine.threads);
  return {{Split::evenly(tiles, mr, min(rounds * machine.threads, ceilDiv(tiles, mr)))}};
}

Partition partitionDepthwise(const DepthwiseShape &shape) {
  constexpr int64_t tilesInItem = 16;
  // The least work for a thread to take, in multiplications: a few microseconds.
  constexpr int64_t leastDepthwiseProducts = 1 << 16;
  // Many channels come with few pixels, and are shared out in blocks as in the GEMMs around them.
  Dim block = shape.hasManyChannels ? mostBlockColumns : shape.channels;
  int64_t span = shape.tile * tilesInItem;

  // The batch leads, so that no item divides by it.
  Partition partition;
  for (Dim extent : shape.outer)
    partition.axes.push_back(Split::byUnit(extent));
  partition.axes.insert(partition.axes.begin() + 1, Split::byUnit(shape.channels, block));
  partition.axes.push_back(Split::evenly(shape.length, shape.tile, ceilDiv(shape.length, span)));
  partition.grain = grainFor(min(shape.length, span) * block * shape.taps, leastDepthwiseProducts);
  return partition;
}

} // namespace tenon::cpu
