/// For a kernel whose loads would be scattered along its last axis, and lie side by side along
/// another. The lanes run along that other axis, and squares of results are transposed in
/// registers.

#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// That other axis, if `kernel` is of this kind.
std::optional<size_t> findRunAxis(GenerateOp kernel, const Facts &facts);

Launch emitTransposing(GenerateOp kernel, size_t runAxis, Task &task);

} // namespace tenon::cpu
