#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// The ops between two layers are few.
constexpr int mostSteps = 12;

/// A scale that can be inverted and multiplied by others, far from the ends of the range of f32.
std::optional<double> moderateScale(mlir::Value value) {
  std::optional<double> scale = tensorOf(value).uniformValue();
  return scale && *scale > 0x1p-40 && *scale < 0x1p40 ? scale : std::nullopt;
}

/// The operands of `value` that can take a positive factor in its place.
mlir::ValueRange operandsToScale(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (has<traits::View>(op) && (value.hasOneUse() || isa<BroadcastOp>(op)))
    return op->getOperands().take_front();
  auto map = dyn_cast_or_null<MapOp>(op);
  if (!map || !value.hasOneUse())
    return {};
  switch (map.getFunction()) {
  case Function::Add:
  case Function::Sub:
  case Function::Min:
  case Function::Max:
    return map.getOperands();
  case Function::Mul:
    return map.getOperands().slice(map.getOperand(0).getDefiningOp<BroadcastOp>() ? 0 : 1, 1);
  case Function::Div:
    return map.getOperands().take_front(moderateScale(map.getOperand(1)) ? 1 : 0);
  default:
    return {};
  }
}

/// Whether `value` is made of integers and their scales, as the result of a quantised layer is.
bool comesFromIntegers(mlir::Value value, int steps = mostSteps) {
  mlir::Operation *op = value.getDefiningOp();
  auto map = dyn_cast_or_null<MapOp>(op);
  if (isa_and_nonnull<DequantizeOp>(op) ||
      (map && map.getFunction() == Function::Convert && dtypeOf(map.getOperand(0)) == DType::I32))
    return true;
  return steps > 0 && !operandsToScale(value).empty() &&
         llvm::any_of(tensorsIn(op->getOperands()),
                      [&](mlir::Value x) { return comesFromIntegers(x, steps - 1); });
}

Tensor times(Tensor x, double factor) {
  if (factor == 1)
    return x;
  return x.constant() ? convert(convert(x, DType::F64) * factor, DType::F32) : x * factor;
}

/// `value * factor`, with the factor in the constants that `value` is made of, where it has any.
Tensor scaled(mlir::Value value, double factor, int steps = mostSteps) {
  mlir::Operation *op = value.getDefiningOp();
  if (auto source = dyn_cast_or_null<DequantizeOp>(op)) {
    Quantization quantization = source.getQuantization();
    quantization.scale = times(quantization.scale, factor);
    return dequantizeBytes(tensorOf(source.getCodes()), quantization);
  }
  mlir::ValueRange chosen = operandsToScale(value);
  if (chosen.empty() || steps == 0)
    return times(tensorOf(value), factor);
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return buildView(op, scaled(chosen[0], factor, steps - 1));
  if (map.getFunction() == Function::Div)
    return scaled(chosen[0], factor / *moderateScale(map.getOperand(1)), steps - 1);
  Tensors operands = tensorsOf(map.getInputs());
  for (mlir::Value one : chosen)
    *llvm::find(operands, tensorOf(one)) = scaled(one, factor, steps - 1);
  return map.buildOn(operands);
}

Tensor quantize(mlir::Value x, double scale, Tensor zero) {
  // Each part is then quantised by the kernel that makes it.
  if (auto joint = x.getDefiningOp<ConcatOp>(); joint && x.hasOneUse())
    return concat(
        llvm::map_to_vector(joint.getParts(),
                            [&](mlir::Value part) { return quantize(part, scale, zero); }),
        joint.getAxis());
  // Before a split or a repeat, the bytes still lie as their kernel wrote them.
  if (mlir::Operation *view = x.getDefiningOp(); has<traits::View>(view) && quantizedOf(x))
    return buildView(view, quantize(view->getOperand(0), scale, zero));
  if (std::optional<QuantizedBytes> source = quantizedOf(x);
      source && source->codes.dtype() == zero.dtype() && source->scale.uniformValue() == scale &&
      source->zero.uniformValue() == zero.uniformValue())
    return source->codes;
  return comesFromIntegers(x) ? quantizeToBytes(scaled(x, 1 / scale), {scalar(1, DType::F32), zero})
                              : quantizeToBytes(tensorOf(x), {scalar(scale, DType::F32), zero});
}

} // namespace

void foldScales(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto quantization = dyn_cast<QuantizeOp>(op);
    if (!quantization || quantization.getBits())
      continue;
    std::optional<double> scale = moderateScale(quantization.getScale());
    std::optional<double> zero = tensorOf(quantization.getZero()).uniformValue();
    builder.moveBefore(op);
    if (scale && zero)
      builder.replace(
          op, quantize(quantization.getInput(), *scale, scalar(*zero, dtypeOf(quantization))));
  }
  removeDeadOps(function);
}

} // namespace tenon
