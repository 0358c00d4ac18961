#pragma once

#include "formats/StoredTensor.h"
#include "support/OutputFile.h"

#include "llvm/Support/JSON.h"

namespace tenon {

/// The one key of a header that names no tensor.
inline constexpr llvm::StringLiteral safetensorsMetadata = "__metadata__";

/// Absent if `text` is no JSON, or nests more deeply than a description of tensors does.
std::optional<llvm::json::Value> parseShallowJson(StringRef text);

bool isSafetensors(StringRef bytes);

/// The entries refer to `bytes`. Throws an `Error` if the file is damaged.
StoredTensors readSafetensors(StringRef bytes);

/// `name` as it stands between the quotes in a file's header.
std::string spelledInSafetensors(StringRef name);

/// The names are UTF-8, and differ. An element of a narrow type that the format lacks is a `U8`.
/// Arrays over mapped files do not stay in memory.
void writeSafetensors(ArrayRef<std::pair<std::string, Array>> tensors, OutputFile &file);

} // namespace tenon
