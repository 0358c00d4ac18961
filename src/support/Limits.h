/// The limits on a model that several layers apply. docs/reference/limits.md lists all of them.

#pragma once

#include "support/Error.h"

namespace tenon {

/// With each call of a function written out. The largest published graphs have under 100,000.
inline constexpr int64_t mostNodes = 1 << 20;

/// How deep subgraphs, calls of functions and types may nest. Real models stay below ten.
inline constexpr int64_t deepestNesting = 64;

/// NumPy's limit, and PyTorch's.
inline constexpr int64_t largestRank = 64;

/// Of a constant that a few bytes describe, such as a splat. The largest embeddings come close.
inline constexpr int64_t mostImpliedElements = int64_t{1} << 31;

inline void checkRank(size_t rank) {
  check(rank <= largestRank, "the rank {0} is above the limit of {1}", rank, largestRank);
}

} // namespace tenon
