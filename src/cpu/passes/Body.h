/// Questions about the scalar body of a kernel, for the passes that form it and the code that
/// emits it.

#pragma once

#include "core/ir/Ops.h"

namespace tenon::cpu {

/// The `tn.generate` or `tn.update` around `op`, or null.
mlir::Operation *kernelOf(mlir::Operation *op);

/// The `tn.dot` of a contraction, or null for any other op.
DotOp dotOf(mlir::Operation *kernel);

bool hasLoop(mlir::Operation *op);

/// Roughly the instructions that `op` runs, with its inner loops at a typical length.
double costOf(mlir::Operation *op);

/// The values from outside `op` that it or its regions use.
SmallVector<mlir::Value> inputsOf(mlir::Operation *op);

/// How much `address` grows with each step of `index`, if that is the same for all steps.
std::optional<Dim> strideIn(Dim address, Dim index);

/// For each op at the top of a kernel's body, how many of the kernel's loops must be around it.
DenseMap<mlir::Operation *, size_t> loopDepthsIn(mlir::Operation *kernel);

} // namespace tenon::cpu
