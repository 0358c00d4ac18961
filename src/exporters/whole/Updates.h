#pragma once

#include "core/ir/Ops.h"

namespace tenon::exporters {

/// Builds the result of `op` from ops on whole tensors, and the writes of `Forms.h`.
Tensor vectorize(UpdateOp op);

} // namespace tenon::exporters
