#pragma once

#include "formats/Source.h"
#include "formats/torch/Dialect.h"
#include "frontend/onnx/Node.h"

namespace tenon {

bool isOnnxNode(mlir::Operation *op);

/// The key of a node's rule: `Conv`, or `com.microsoft.Gelu`.
std::string kindOf(mlir::Operation *op);

/// The version of the node's domain that `function` uses.
int64_t opsetOf(mlir::Operation *function, mlir::Operation *op);

llvm::StringMap<onnx::Attribute> attributesOf(mlir::Operation *op, const WeightTable &weights);

} // namespace tenon
