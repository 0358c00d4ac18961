#pragma once

#include "dim/Dim.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::stablehlo {

/// IREE 3.14 mixes up the tensors that enter or leave a loop or a branch, unless it can tell that
/// their sizes in bytes do not overflow. With these symbols at most `most`, it can.
struct SizeLimit {
  DenseSet<Dim> symbols;
  int64_t most = INT32_MAX;
};

/// It has no symbols if none is needed, or if a real input might exceed it.
SizeLimit sizeLimitOf(mlir::func::FuncOp function);

} // namespace tenon::stablehlo
