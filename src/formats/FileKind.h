#pragma once

#include "support/LLVM.h"

namespace tenon {

enum class FileKind : uint8_t { Onnx, Mlir, ExportedProgram };

/// Tells a model's format by its content. For a file that is no model, it throws an `Error` that
/// says what the file is instead.
FileKind kindOfFile(StringRef bytes);

} // namespace tenon
