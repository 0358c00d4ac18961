#pragma once

#include "cpu/object/MachineCode.h"

namespace tenon::cpu {

/// Writes one relocatable object with `programs` and `artifact` in it, which defines a
/// `TenonLinkedModel`, and beside it the C header that declares that.
void writeObjectFile(ArrayRef<Program> programs, const Artifact &artifact, StringRef path,
                     Reporter &reporter);

} // namespace tenon::cpu
