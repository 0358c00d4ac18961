/// The families of kernels. Each is in the file of its name.

#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// Any `tn.generate` without a `tn.dot`, and `tn.update`: pointwise chains, copies, row reductions,
/// windows, scatters and scans.
Launch emitLoopNest(mlir::Operation *kernel, Workshop &workshop);

/// A `tn.generate` around a `tn.dot`: a matrix product or a convolution, with its epilogue.
Launch emitContraction(GenerateOp kernel, Workshop &workshop);

/// The same, where the `tn.dot` is `lanewise`: a filter for each channel.
Launch emitDepthwise(GenerateOp kernel, Workshop &workshop);

/// The same, where the `tn.dot` asks for Winograd's algorithm.
Launch emitWinograd(GenerateOp kernel, Workshop &workshop);

/// Attention and softmax.
Launch emitGroup(GroupOp group, Workshop &workshop);

} // namespace tenon::cpu
