#pragma once

#include "core/builder/Builder.h"

namespace tenon {

/// Builds the step `index` of `update` again, and returns what it writes and where.
/// The step must not read what earlier ones have written.
Write buildWrite(UpdateOp update, Index index);

} // namespace tenon
