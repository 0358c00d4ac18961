/// The object files with the C functions of custom ops.

#pragma once

#include "cpu/object/MachineCode.h"

namespace tenon::cpu {

/// Reads the object files among `paths`, for linking with `program`. Throws an `Error` unless they
/// fit its target, define each function that it calls, and need no library but libc and libm.
/// A program that calls no function gets none.
SmallVector<std::string> readCustomCode(ArrayRef<std::string> paths, const Program &program);

} // namespace tenon::cpu
