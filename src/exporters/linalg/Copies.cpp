#include "exporters/linalg/Copies.h"

#include "exporters/linalg/TensorCode.h"

namespace tenon::linalg {
namespace {

bool isNamed(mlir::Operation *op, ArrayRef<StringRef> names) {
  return llvm::is_contained(names, op->getName().getStringRef());
}

bool splitsIntoTwoUnknowns(mlir::Operation *op) {
  if (!isNamed(op, {"tensor.expand_shape"}))
    return false;
  auto type = cast<mlir::ShapedType>(op->getResult(0).getType());
  auto groups = op->getAttrOfType<mlir::ArrayAttr>("reassociation");
  return llvm::any_of(groups.getAsRange<mlir::ArrayAttr>(), [&](mlir::ArrayAttr group) {
    return llvm::count_if(group.getAsRange<mlir::IntegerAttr>(), [&](mlir::IntegerAttr axis) {
             return type.isDynamicDim(axis.getInt());
           }) > 1;
  });
}

bool readsElements(mlir::OpOperand &use) {
  return use.getOwner()->getName().getDialectNamespace() == "linalg" ||
         isNamed(use.getOwner(), {"tensor.extract"});
}

bool mayHaveGaps(Value tensor) {
  mlir::Operation *op = tensor.getDefiningOp();
  if (!op)
    return false;
  if (isNamed(op, {"tensor.cast", "tensor.collapse_shape", "tensor.expand_shape"}))
    return mayHaveGaps(op->getOperand(0));
  if (isNamed(op, {"tensor.insert_slice"}))
    return mayHaveGaps(op->getOperand(1));
  return isNamed(op, {"tensor.extract_slice", "scf.for", "scf.if", "scf.while"});
}

Value copyOf(Code &code, Value tensor, ValueRange dynamicSizes) {
  Value room = code.value("tensor.empty", dynamicSizes, tensor.getType());
  mlir::Operation *copy =
      code.op("linalg.copy", {tensor, room}, tensor.getType(), code.segments({1, 1}), 1);
  code.fill(copy->getRegion(0), {elementOf(tensor), elementOf(tensor)}, "linalg.yield",
            [](ValueRange elements) { return Values{elements.front()}; });
  return copy->getResult(0);
}

} // namespace

void copyUnknownSplits(Code &code, mlir::Block &body) {
  Code::InsertionGuard guard(code);
  body.walk([&](mlir::Operation *split) {
    if (!splitsIntoTwoUnknowns(split) || llvm::all_of(split->getUses(), readsElements))
      return;
    code.setInsertionPointAfter(split);
    code.location = split->getLoc();
    Value copy = copyOf(code, split->getResult(0), split->getOperands().drop_front());
    split->getResult(0).replaceUsesWithIf(copy, std::not_fn(readsElements));
  });
}

Value withoutGaps(Code &code, Value tensor, ValueRange dynamicSizes) {
  return mayHaveGaps(tensor) ? copyOf(code, tensor, dynamicSizes) : tensor;
}

} // namespace tenon::linalg
