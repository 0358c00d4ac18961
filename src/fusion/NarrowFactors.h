#pragma once

#include "core/ir/Ops.h"

namespace tenon {

/// Whether `load` is the right factor of a strided GEMM, which can widen that as it reads it.
bool mayReadNarrow(LoadOp load);

/// If `element`, which has the value of such a `load`, only widens halves or scales codes, has the
/// `tn.dot` yield those in its place. So attention reads a narrow KV cache where it lies.
void readNarrow(LoadOp load, mlir::Value element);

} // namespace tenon
