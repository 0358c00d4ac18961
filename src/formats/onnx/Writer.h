#pragma once

#include "formats/Source.h"

namespace tenon::onnx {

/// Writes a source graph of ONNX nodes. The weights of a model that would pass protobuf's limit go
/// to a second file, `path` and `.data`.
void writeModel(const Source &source, StringRef path);

} // namespace tenon::onnx
