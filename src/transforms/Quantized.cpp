#include "transforms/Quantized.h"

#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "dim/Joined.h"
#include "transforms/Constants.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

#include "llvm/ADT/SetVector.h"

namespace tenon {

bool fitsBytes(mlir::Value value, DType dtype) {
  if (dtypeOf(value) == dtype)
    return true;
  if (!isSigned(dtypeOf(value)) || isByte(dtypeOf(value)))
    return false;
  if (std::optional<Array> numbers = constantOf(value))
    return llvm::all_of(llvm::seq(numbers->count()), [&](int64_t index) {
      return dtype == DType::U8 ? llvm::isUInt<8>(numbers->integer(index))
                                : llvm::isInt<8>(numbers->integer(index));
    });
  mlir::Operation *op = value.getDefiningOp();
  auto map = dyn_cast_or_null<MapOp>(op);
  bool keepsValues = map ? map.getFunction() == Function::Convert : has<traits::View>(op);
  return keepsValues && fitsBytes(op->getOperand(0), dtype);
}

Tensor buildView(mlir::Operation *view, Tensor x) {
  Builder &builder = Builder::current();
  x = builder.refine(x, shapeOf(view->getOperand(0)));
  mlir::Operation *copy = builder.insert(view->getName().getStringRef(), valueOf(x),
                                         builder.type(shapeOf(view->getResult(0)), x.dtype()),
                                         view->getAttrDictionary().getValue());
  return tensorOf(copy->getResult(0));
}

std::optional<QuantizedBytes> quantizedOf(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (auto found = dyn_cast_or_null<DequantizeOp>(op);
      found && !found.getBlocks() && !found.getBits())
    return QuantizedBytes{tensorOf(found.getCodes()), tensorOf(found.getScale()),
                          tensorOf(found.getZero())};
  auto inner = has<traits::View>(op) ? quantizedOf(op->getOperand(0)) : std::nullopt;
  if (!inner)
    return std::nullopt;
  size_t rank = shapeOf(value).size();
  for (Tensor *parameter : {&inner->scale, &inner->zero}) {
    if (!*parameter)
      continue;
    if (parameter->count() == 1)
      *parameter = reshape(*parameter, Dims(rank, 1));
    else if (auto order = dyn_cast<TransposeOp>(op))
      *parameter = transpose(*parameter, order.getPermutation());
    else if (isa<BroadcastOp>(op))
      *parameter =
          reshape(*parameter, joined(Dims(rank - parameter->rank(), 1), parameter->shape()));
    else if (!isa<RefineOp>(op))
      return std::nullopt;
  }
  inner->codes = buildView(op, inner->codes);
  return inner;
}

mlir::Value constantMatrixOf(mlir::Operation *op) {
  auto product = dyn_cast<MatmulOp>(op);
  if (!product || accumulatorOf(dtypeOf(product)) != DType::F32)
    return nullptr;
  auto repeated = product.getRight().getDefiningOp<BroadcastOp>();
  mlir::Value matrix = repeated ? repeated.getInput() : wholeOf(product.getRight());
  return isConstantMatrix(matrix) ? matrix : nullptr;
}

bool preservesQuantization(mlir::Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return map.getFunction() == Function::Convert && isFloat(dtypeOf(map.getOperand(0)));
  return cutsOrJoins(op);
}

SmallVector<mlir::Operation *> originsOf(mlir::Value weight) {
  llvm::SetVector<mlir::Value> values;
  values.insert(weight);
  SmallVector<mlir::Operation *> origins;
  for (size_t next = 0; next < values.size(); ++next) {
    mlir::Operation *op = values[next].getDefiningOp();
    if (auto whole = dyn_cast<PrecomputeOp>(op))
      values.insert(yieldedBy(whole.getBody())[0]);
    else if (preservesQuantization(op))
      values.insert_range(op->getOperands());
    else
      origins.push_back(op);
  }
  return origins;
}

} // namespace tenon
