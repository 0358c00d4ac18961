/// Which of a model's weights become parameters, for `--external-weights`.

#pragma once

#include "core/Tensor.h"
#include "formats/Source.h"

namespace tenon {

/// A tensor that stands for `array`, and whose elements nothing may depend on when compiling.
Tensor parameter(StringRef name, const Array &array);

/// Whether that input of an ONNX node is a size or a setting, which a rule does best to know.
bool isSetting(mlir::OpOperand &input);

/// The name of each ONNX constant that is a weight. Small ones that give sizes or settings are not.
DenseMap<mlir::Operation *, StringRef> parametersOf(mlir::func::FuncOp function);

} // namespace tenon
