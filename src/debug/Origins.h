#pragma once

#include "frontend/Import.h"

namespace tenon::debug {

/// Where a dim gets its value.
struct Origin {
  Dim dim;
  /// An input, a constant, or the node that computes it.
  mlir::Value maker;
  /// Its place in the shape of `maker`; absent if it is an element of that.
  std::optional<int64_t> axis;
  /// How many nodes have handed it on since.
  int64_t steps = 0;
  /// What a node computes it from. A dim that the tree has shown before is not taken apart again.
  std::vector<Origin> parts;
};

/// One for each dim of a tensor's shape, or for each number of a value that is no tensor.
std::vector<Origin> traceDims(mlir::Value value, const Inferences &inferences);

} // namespace tenon::debug
