#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {

/// As `QuantizeOp::expand`, with an addition in place of the rounding and the conversion.
static Tensor expandCheaply(QuantizeOp op) {
  std::optional<double> zero = tensorOf(op.getZero()).uniformValue();
  if (!zero || dtypeOf(op) != DType::U8)
    return op.expand();
  Tensor steps = tensorOf(op.getInput());
  if (Tensor scale = tensorOf(op.getScale()); scale.uniformValue() != 1.0)
    steps = steps / scale;
  // A NaN takes the lower bound.
  steps = where(steps > -*zero, steps, -*zero);
  steps = where(steps < UINT8_MAX - *zero, steps, UINT8_MAX - *zero);
  // Adding this rounds to an integer, which is then in the low bits. An odd one would move ties.
  double odd = std::fmod(*zero, 2);
  Tensor bits = bitcast(steps + ((3 << 22) + *zero - odd), DType::I32);
  return convert(odd != 0 ? bits + 1 : bits, DType::U8);
}

void expandQuantization(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    builder.moveBefore(op);
    if (auto quantization = dyn_cast<QuantizeOp>(op))
      builder.replace(op, expandCheaply(quantization));
    else if (auto dequantization = dyn_cast<DequantizeOp>(op))
      builder.replace(op, dequantization.expand());
  }
  removeDeadOps(function);
}

} // namespace tenon
