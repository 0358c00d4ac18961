/// Rewrites in the core dialect, after which each op is one or two of StableHLO.

#pragma once

#include "exporters/patterns/Pools.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::stablehlo {

/// Without `usesDynamicOps`, it also replaces what IREE 3.14 takes only with static shapes.
void prepare(mlir::func::FuncOp function, bool usesDynamicOps);

// IntegerProducts.cpp

/// A product of `tn.dequantize` ops without scales as one of i8, with the zero points as further
/// terms. Absent for any other op.
Tensor asProductOfBytes(mlir::Operation *op);
/// The i8 that `value` is converted from, if it is i32, or else null.
mlir::Value bytesBehind(mlir::Value value);

// Convolutions.cpp

exporters::Windows windowsOf(ConvolutionOp op);
/// `op` in a form that IREE 3.14 takes, or nothing if it has one. That takes only a dynamic batch,
/// and then no groups.
Tensor withStaticWindows(ConvolutionOp op);

} // namespace tenon::stablehlo
