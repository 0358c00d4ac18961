// These headers are slow to compile, so the other files make ops by their names.

#include "exporters/linalg/Upstream.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace tenon::linalg {

void loadUpstreamDialects(mlir::MLIRContext &context) {
  context.loadDialect<mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect,
                      mlir::func::FuncDialect, mlir::linalg::LinalgDialect, mlir::math::MathDialect,
                      mlir::scf::SCFDialect, mlir::tensor::TensorDialect>();
}

mlir::Attribute iteratorType(mlir::MLIRContext *context, bool isReduction) {
  using mlir::utils::IteratorType;
  return mlir::linalg::IteratorTypeAttr::get(context, isReduction ? IteratorType::reduction
                                                                  : IteratorType::parallel);
}

} // namespace tenon::linalg
