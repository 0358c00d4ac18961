#pragma once

#include <cstdint>

namespace tenon::runtime {

/// Memory that a caller will own, or null if there is not enough. Large blocks come from a bounded
/// cache of freed ones where they can, since faulting in fresh pages costs more than filling them.
void *allocateOutput(int64_t bytes);
void freeOutput(void *data);

} // namespace tenon::runtime
