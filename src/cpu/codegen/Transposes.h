#pragma once

#include "cpu/codegen/Code.h"

namespace tenon::cpu {

/// Transposes as many vectors as each has lanes, in registers.
Vals transposeSquare(Vals rows);

/// A square of the vectors `row(begin)` to `row(end - 1)`, which come from a loop and have `type`.
/// If they are too few, the others are arbitrary.
Vals collectRows(Val begin, Val end, llvm::Type *type, function_ref<Val(Val)> row);

} // namespace tenon::cpu
