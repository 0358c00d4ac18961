#pragma once

#include "support/MappedFile.h"

#include "mlir/IR/AsmState.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tenon::torch {

/// Bytecode's resources are used where they lie, so the buffer must be aligned as they are.
/// It leaves out the versions that a newer MLIR gives to `builtin` and `func`.
std::unique_ptr<llvm::MemoryBuffer> bytecodeBuffer(const MappedFile &file, StringRef name);

/// torch-mlir is built on a newer MLIR, which has an encoding of its own for affine maps.
void acceptNewerAffineMaps(mlir::ParserConfig &config);

} // namespace tenon::torch
