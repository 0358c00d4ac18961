/// Blocks and partitions for a product whose right operand is read where it lies.

#pragma once

#include "cpu/partition/Gemm.h"

namespace tenon::cpu {

/// The columns of a block: whole vectors, and whole strips of any MR.
inline constexpr int64_t transposedBlockColumns = 48;
/// The most rows of a block. A K block of them takes up to about half of L2.
inline constexpr int64_t mostTransposedRows = 128;

/// How many of `rows` to pack into panels. The rest are faster as dot products.
Dim packedRowsOf(Dim rows);

/// The axes are the rows and the columns. An item is one block.
Partition partitionTransposedGemm(Dim rows, Dim columns, Dim depth, const Machine &machine);

/// For packing the rows first. The axes are the rows and the depth.
Partition partitionRowPacking(Dim rows, Dim depth);

/// The largest block of outer products. With more rows, packing the weight is as fast on Zen 3.
inline constexpr int64_t mostOuterRows = 24, mostOuterColumns = 512;

/// The one axis is the columns. An item is one block, with all the rows.
Partition partitionOuterProducts(Dim columns, Dim depth, const Machine &machine);

} // namespace tenon::cpu
