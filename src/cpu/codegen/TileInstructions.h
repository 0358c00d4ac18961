/// AMX's instructions. They have a file of their own so that a test program can link
/// `tests/emulated/EmulatedTiles.cpp` in its place.

#pragma once

#include "cpu/codegen/Code.h"

namespace tenon::cpu {

bool hasTiles(const Target &target);

/// `id` is one of the intrinsics that take the numbers of tile registers. A function must configure
/// the tiles that it uses, and release them before it returns.
void emitTileInstruction(Code &code, llvm::Intrinsic::ID id, ArrayRef<llvm::Value *> operands);

} // namespace tenon::cpu
