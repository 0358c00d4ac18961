/// Which ops the names of `--keep-op` stand for.

#pragma once

#include "support/LLVM.h"

#include <string>

namespace tenon {

/// `op` is as in `aten.add.Tensor`, `Conv` or `com.microsoft.Gelu`. `name` may leave out a PyTorch
/// op's overload or an ONNX op's domain, and may be spelled as PyTorch or torch-mlir do.
bool isNameOf(StringRef name, StringRef op, bool isOnnx);

bool isAmong(ArrayRef<std::string> names, StringRef op, bool isOnnx);

} // namespace tenon
