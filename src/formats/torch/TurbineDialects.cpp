// These headers are slow to compile, so `Turbine.cpp` knows their ops by name.

#include "formats/torch/Turbine.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace tenon::torch {

void acceptTurbineDialects(mlir::MLIRContext &context) {
  iree::loadDialects(context);
  // Few files have these, so they are loaded when the parser meets them.
  mlir::DialectRegistry registry;
  registry.insert<mlir::arith::ArithDialect, mlir::tensor::TensorDialect>();
  context.appendDialectRegistry(registry);
}

} // namespace tenon::torch
