/// The passes that choose the CPU's kernels. Each is in the file of its name. They know no target.

#pragma once

#include "transforms/PassContext.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::cpu {

/// Writes matrix products and convolutions of floats as `tn.generate` around a `tn.dot`. Weights
/// are packed into panels by ordinary ops, which a later pass precomputes.
void lowerContractions(mlir::func::FuncOp function);

/// The same for int8 GEMM: integer products of bytes less their zero points. It comes before their
/// weights are precomputed, which would widen them.
void lowerByteProducts(mlir::func::FuncOp function);

/// A convolution with few filters would leave most of a panel empty. This gives each tap of a row
/// of its window columns of their own, and adds those up afterwards, each shifted by its tap.
void splitWindows(mlir::func::FuncOp function);

/// Weights that are inputs would be packed in each call. Where they outweigh the windows of the
/// input, this copies those instead (im2col), and a matrix product reads the weights in place.
void unfoldWindows(mlir::func::FuncOp function, const PassContext &context);

/// The entries of a table with one for each byte.
inline constexpr int64_t tableSize = 256;
/// Makes a lookup of each costly function from one byte to another, such as a quantised activation.
void tabulate(mlir::func::FuncOp function, const PassContext &context);

/// Marks the 3 x 3 convolutions that Winograd's algorithm should make faster.
void chooseWinograd(mlir::func::FuncOp function, const PassContext &context);

/// With `--precision 16`, marks the products that 16-bit operands should make faster.
void chooseInt16(ArrayRef<mlir::func::FuncOp> entries, const PassContext &context);

} // namespace tenon::cpu
