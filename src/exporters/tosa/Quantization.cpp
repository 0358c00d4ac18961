#include "exporters/tosa/Lowering.h"
#include "exporters/tosa/preparation/Rescales.h"

namespace tenon::tosa {

/// One with blocks has been expanded.
void Lowering::lower(QuantizeOp op) {
  DType dtype = dtypeOf(op);
  int64_t count = int64_t{1} << op.getBits().value_or(8);
  int64_t least = isSigned(dtype) ? -count / 2 : 0;
  // A reciprocal may move a value that is all but a tie. Only a scale from data is worth more ops.
  bool isExact = !constantOf(op.getScale());
  auto operands = llvm::map_to_vector<3>(tensorsIn(op->getOperands()), [&](mlir::Value x) {
    return viewOf(x).broadcasted(shapeOf(op));
  });
  define(op, pointwise(operands, [=](ArrayRef<Wire> x) {
           Wire steps = apply(Function::Div, x.take_front(2), DType::F32, DType::F32, isExact);
           Wire isNumber = isEqual(steps, steps);
           // This cast rounds to even, and leaves room for the zero point.
           Wire whole = cast(cast(choose(isNumber, steps, 0), DType::I16), DType::I32);
           whole = whole + choose(isNumber, widened(x[2], dtype), 0);
           whole =
               elementwise("minimum", {elementwise("maximum", {whole, least}), least + count - 1});
           return wrapped(whole, {least, least + count - 1}, dtype);
         }));
}

void Lowering::lowerRescale(mlir::Operation *op) {
  Rescale rescale = rescaleOf(op);
  const View &sums = viewOf(op->getOperand(0));
  bool isPerChannel = rescale.shifts.size() > 1;
  Layout layout = sums.layoutWith(isPerChannel ? sums.axes.back() : Group());
  if (layout.empty() || (isPerChannel && layout.back() != sums.axes.back()))
    layout = {flattened(Layout(ArrayRef(sums.axes).drop_back(isPerChannel))),
              isPerChannel ? sums.axes.back() : Group()};
  Wire input = sums.in(layout);
  auto vector = [&](DType dtype, ArrayRef<int64_t> values) {
    return code.constant(Array::ofIntegers(dtype, std::ssize(values), values)).value;
  };
  mlir::OpBuilder &ops = code.builder;
  Wire codes = code.op("rescale",
                       {input.value, vector(DType::I32, rescale.multipliers),
                        vector(DType::I8, rescale.shifts), vector(input.dtype, rescale.inputZero),
                        vector(DType::I8, rescale.outputZero)},
                       input.shape, DType::I8,
                       {{"scale32", ops.getBoolAttr(true)},
                        code.keyword("rounding_mode", "rounding_mode", "SINGLE_ROUND"),
                        {"per_channel", ops.getBoolAttr(isPerChannel)},
                        {"input_unsigned", ops.getBoolAttr(false)},
                        {"output_unsigned", ops.getBoolAttr(false)}});
  if (rescale.low > INT8_MIN || rescale.high < INT8_MAX)
    codes = clamp(codes, static_cast<double>(rescale.low), static_cast<double>(rescale.high));
  define(op->getResult(0), sums.heldIn(codes, layout));
}

} // namespace tenon::tosa
