#pragma once

#include "core/builder/Builder.h"

namespace tenon {

/// Builds the step `index` of `update` again, and returns the row-major position that it writes.
/// The step must not read what earlier ones have written.
Dim buildWrittenPosition(UpdateOp update, Index index);

} // namespace tenon
