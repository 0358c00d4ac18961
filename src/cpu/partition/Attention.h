/// Partitions for flash attention. The keys are cut by the shape alone.

#pragma once

#include "cpu/partition/Partition.h"

namespace tenon::cpu {

/// The most keys that go through the softmax together. Their scores for 64 queries fill L1.
inline constexpr int64_t mostBlockKeys = 128;

/// For each of `batches`: `rows` queries of `depth` floats, and `keys` values of `width` floats.
struct AttentionShape {
  Dim batches, rows, keys, depth, width;
};

/// Into blocks of at most `mostBlockKeys`, which are whole words of 16-bit panels.
Split splitKeys(Dim keys);

/// For few queries, a block ends with a record of sums, so a large cache has longer blocks.
inline constexpr int64_t mostDecodingKeys = 512;
Split splitDecodingKeys(const AttentionShape &shape);

/// The most queries of an item, in whole panels.
Dim mostItemQueries(const AttentionShape &shape, const CacheSizes &caches);

/// The axes are the batch and the queries.
Partition partitionQueries(const AttentionShape &shape, const Machine &machine);

/// For few queries. The axes are the batch and the keys.
Partition partitionKeys(const AttentionShape &shape);
/// For the step after that, which merges the blocks. The axes are the batch and the queries.
Partition partitionMerge(const AttentionShape &shape);

} // namespace tenon::cpu
