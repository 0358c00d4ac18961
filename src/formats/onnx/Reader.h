#pragma once

#include "formats/Source.h"
#include "formats/onnx/TensorLoader.h"

namespace tenon::onnx {

/// The source graph of `model`: its nodes sorted, its initialisers as `onnx.Constant`, and its
/// local functions written out at each call: in a region of the node, if that is among `keptOps`.
Source buildSource(const ModelProto &model, TensorLoader &loader, ArrayRef<std::string> keptOps,
                   mlir::MLIRContext &context);

} // namespace tenon::onnx
