#pragma once

#include "core/Tensor.h"

namespace tenon {

struct CallOutput {
  DType dtype;
  Dims shape;
};

/// The outputs of the C function `callee`, a `TenonOpFunction` that depends on its inputs alone.
Tensors callFunction(StringRef callee, ArrayRef<Tensor> inputs, ArrayRef<CallOutput> outputs);

} // namespace tenon
