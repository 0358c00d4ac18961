#pragma once

#include "core/ir/Ops.h"

namespace tenon::exporters {

/// A carried value that goes from 0 in steps of 1, while the loop goes on until it is `limit`.
struct Counter {
  size_t position;
  Dim limit;
};

/// The limit is defined outside the loop.
std::optional<Counter> matchCounter(WhileOp op);

/// Whether the carried value at `position` keeps its first value.
bool isInvariant(WhileOp op, size_t position);

} // namespace tenon::exporters
