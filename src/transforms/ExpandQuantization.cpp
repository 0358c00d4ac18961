#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"
#include "transforms/Traversal.h"

namespace tenon {

/// As `QuantizeOp::expand`, with an addition in place of the rounding and the conversion.
static Tensor expandCheaply(QuantizeOp op) {
  Quantization quantization = op.getQuantization();
  std::optional<double> zero = quantization.zero.uniformValue();
  if (!zero || dtypeOf(op) != DType::U8 || quantization.bits != 8)
    return op.expand();
  Tensor steps = tensorOf(op.getInput());
  if (quantization.scale.uniformValue() != 1.0)
    steps = steps / repeatBlocks(quantization.scale, quantization.blocks, shapeOf(op));
  // A NaN takes the lower bound.
  steps = where(steps > -*zero, steps, -*zero);
  steps = where(steps < UINT8_MAX - *zero, steps, UINT8_MAX - *zero);
  // Adding this rounds to an integer, which is then in the low bits. An odd one would move ties.
  double odd = std::fmod(*zero, 2);
  Tensor bits = bitcast(steps + ((3 << 22) + *zero - odd), DType::I32);
  return convert(odd != 0 ? bits + 1 : bits, DType::U8);
}

void expandQuantization(mlir::func::FuncOp function) {
  SmallVector<mlir::Operation *> ops = tensorOpsOf(function);
  DenseSet<mlir::Operation *> weights;
  for (mlir::Operation *op : ops)
    if (mlir::Value weight = constantMatrixOf(op))
      weights.insert_range(originsOf(weight));

  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : ops) {
    builder.moveBefore(op);
    if (auto quantization = dyn_cast<QuantizeOp>(op))
      builder.replace(op, expandCheaply(quantization));
    else if (auto dequantization = dyn_cast<DequantizeOp>(op);
             dequantization && !weights.contains(op))
      builder.replace(op, dequantization.expand());
  }
  removeDeadOps(function);
}

} // namespace tenon
