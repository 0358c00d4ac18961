#pragma once

#include "formats/Source.h"

namespace tenon::torch {

/// Writes a source graph as text that torch-mlir reads, with its weights in it.
void writeModule(const Source &source, StringRef path);

} // namespace tenon::torch
