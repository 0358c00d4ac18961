/// MLIR 22 turns some views into a wrong buffer, or into none. These put a `linalg.copy` after
/// them, which a compiler that has no need of it drops.

#pragma once

#include "exporters/linalg/Code.h"

namespace tenon::linalg {

/// A split of one axis into two dynamic ones can be lowered only by folding it into loads, so its
/// other users get a copy.
void copyUnknownSplits(Code &code, mlir::Block &body);

/// For a function's result. With plain layouts at the boundary, a slice of dynamic size would be
/// cast to such a layout, whatever its strides.
Value withoutGaps(Code &code, Value tensor, ValueRange dynamicSizes);

} // namespace tenon::linalg
