/// Padding for windows, and pools.

#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {
namespace {

/// Empty if there is none.
std::string nameOfPool(Function function, DType dtype, size_t rank) {
  constexpr llvm::StringLiteral layouts[] = {"nwc", "nhwc", "ndhwc"};
  bool isUnsignedMax = function == Function::Max && isUnsigned(dtype);
  if (rank < 1 || rank > std::size(layouts) || dtype == DType::Bool || (isUnsignedMax && rank == 3))
    return "";
  return format("linalg.pooling_{0}_{1}{2}", layouts[rank - 1],
                function == Function::Max ? "max" : "sum", isUnsignedMax ? "_unsigned" : "");
}

} // namespace

SmallVector<mlir::NamedAttribute> Lowering::attributesOf(ArrayRef<int64_t> strides,
                                                         ArrayRef<int64_t> dilations) {
  return {{"strides", code.getI64TensorAttr(strides)},
          {"dilations", code.getI64TensorAttr(dilations)}};
}

Value Lowering::padForWindows(Value input, const Windows &windows, ArrayRef<Dim> shape,
                              Value scalar, Dims &padded) {
  padded = Dims(shapeOf(input));
  Dims low(padded.size(), 0);
  for (size_t axis : llvm::seq(windows.taps.size())) {
    Dim &size = padded[axis + 1];
    low[axis + 1] = windows.low[axis];
    size = facts.simplify(size + low[axis + 1] + windows.high(axis, size, shape[axis + 1], facts));
  }
  return tensors.pad(whole(input), shapeOf(input), low, padded, scalar);
}

Value Lowering::lowerPool(GenerateOp op, FoldOp fold) {
  std::optional<Pooling> pool = matchPool(op, fold, facts);
  if (!pool)
    return {};
  auto [function, input, windows] = *pool;
  ArrayRef<Dim> shape = shapeOf(op);
  DType dtype = dtypeOf(input);
  std::string name = nameOfPool(function, dtype, shape.size() - 2);
  if (name.empty())
    return {};

  Value neutral = code.constant(types.scalar(identityOf(function, types.demoted(dtype))));
  Dims padded;
  Values operands = {padForWindows(input, windows, shape, neutral, padded),
                     tensors.empty(windows.taps, neutral.getType())};
  return tensors.structured(name, operands, tensors.filled(shape, neutral),
                            attributesOf(windows.strides, windows.dilations), [&](ValueRange x) {
                              return applyFunction(code, types, function, {x[2], x[0]}, dtype,
                                                   dtype);
                            });
}

} // namespace tenon::linalg
