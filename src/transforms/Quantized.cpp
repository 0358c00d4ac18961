#include "transforms/Quantized.h"

#include "core/builder/Builder.h"

namespace tenon {

Tensor buildView(mlir::Operation *view, Tensor x) {
  Builder &builder = Builder::current();
  x = builder.refine(x, shapeOf(view->getOperand(0)));
  mlir::Operation *copy = builder.insert(view->getName().getStringRef(), valueOf(x),
                                         builder.type(shapeOf(view->getResult(0)), x.dtype()),
                                         view->getAttrDictionary().getValue());
  return tensorOf(copy->getResult(0));
}

std::optional<Quantized> quantizedOf(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (auto found = dyn_cast_or_null<DequantizeOp>(op))
    return Quantized{tensorOf(found.getCodes()), tensorOf(found.getScale()),
                     tensorOf(found.getZero())};
  std::optional<Quantized> inner =
      has<traits::View>(op) ? quantizedOf(op->getOperand(0)) : std::nullopt;
  if (!inner)
    return std::nullopt;
  for (Tensor *parameter : {&inner->scale, &inner->zero}) {
    if (parameter->count() == 1)
      *parameter = reshape(*parameter, Dims(shapeOf(value).size(), 1));
    else if (auto order = dyn_cast<TransposeOp>(op))
      *parameter = transpose(*parameter, order.getPermutation());
    else if (!isa<RefineOp>(op))
      return std::nullopt;
  }
  inner->codes = buildView(op, inner->codes);
  return inner;
}

} // namespace tenon
