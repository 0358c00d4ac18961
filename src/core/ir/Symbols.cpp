/// Where ops mention symbols, and the rule that ties each mention to a definition.

#include "core/ir/Ops.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
namespace {

bool anyTypeMentions(mlir::ValueRange tensors, Dim symbol) {
  return llvm::any_of(tensors, [&](mlir::Value tensor) {
    return llvm::any_of(shapeOf(tensor), [&](Dim dim) { return dim.mentions(symbol); });
  });
}

} // namespace

void mapDims(mlir::Operation *op, function_ref<Dim(Dim)> replace) {
  mlir::MLIRContext *context = op->getContext();
  for (mlir::StringAttr name : op->getName().getAttributeNames()) {
    mlir::Attribute attribute = op->getInherentAttr(name).value_or(nullptr);
    if (auto list = dyn_cast_or_null<DimsAttr>(attribute)) {
      if (Dims dims = llvm::map_to_vector<4>(list.getValue(), replace); dims != list.getValue())
        op->setInherentAttr(name, DimsAttr::get(context, dims));
    } else if (auto stored = dyn_cast_or_null<ConditionAttr>(attribute)) {
      auto [relation, left, right] = stored.getValue();
      if (Condition condition{relation, replace(left), replace(right)};
          condition != stored.getValue())
        op->setInherentAttr(name, ConditionAttr::get(context, condition));
    }
  }
  for (mlir::Value result : tensorsIn(op->getResults()))
    if (Dims shape = llvm::map_to_vector<4>(shapeOf(result), replace); shape != shapeOf(result))
      result.setType(TensorType::get(context, shape, dtypeOf(result)));
}

Dims symbolsNeededBy(mlir::Operation *op) {
  Dims own = symbolsIn(op->getResults());
  Dims needed;
  mapDims(op, [&](Dim dim) {
    for (Dim symbol : dim.symbols())
      if (!llvm::is_contained(needed, symbol) && !llvm::is_contained(own, symbol) &&
          !anyTypeMentions(tensorsIn(op->getOperands()), symbol))
        needed.push_back(symbol);
    return dim;
  });
  return needed;
}

std::optional<AxisOf> findAxis(Dim symbol, mlir::ValueRange tensors) {
  for (auto [position, tensor] : llvm::enumerate(tensors))
    for (auto [axis, dim] : llvm::enumerate(shapeOf(tensor)))
      if (dim == symbol)
        return AxisOf{position, axis};
  return std::nullopt;
}

std::optional<Dim> extentOf(mlir::Value token) {
  auto argument = dyn_cast<mlir::BlockArgument>(token);
  if (!argument)
    return std::nullopt;
  mlir::Block *block = argument.getOwner();
  ArrayRef<Dim> extents = llvm::TypeSwitch<mlir::Operation *, ArrayRef<Dim>>(block->getParentOp())
                              .Case([](GenerateOp op) { return shapeOf(op); })
                              .Case([](UpdateOp op) { return op.getSteps(); })
                              .Case<FoldOp, DotOp>([](auto op) { return op.getExtents(); })
                              .Default(ArrayRef<Dim>());
  if (extents.empty())
    return std::nullopt;
  return extents[argument.getArgNumber() - tensorsIn(block->getArguments()).size()];
}

mlir::LogicalResult verifySymbols(mlir::Operation *function) {
  DenseSet<Dim> inputs;
  for (mlir::Value argument : function->getRegion(0).getArguments()) {
    auto type = dyn_cast<TensorType>(argument.getType());
    if (!type)
      return function->emitError("an argument is not a tensor");
    for (Dim dim : type.getShape()) {
      if (!dim.isSymbol() && !dim.constant())
        return function->emitError("an argument has the dim ")
               << dim.str() << ", which is neither a symbol nor a constant";
      inputs.insert(dim);
    }
  }

  DenseSet<Dim> defined = inputs;
  auto verifyOp = [&](mlir::Operation *op) -> mlir::WalkResult {
    if (op == function)
      return mlir::success();
    Dims definitions = symbolsIn(op->getResults());
    for (mlir::Region &region : op->getRegions())
      llvm::append_range(definitions, symbolsIn(region.getArguments()));
    for (Dim symbol : definitions)
      if (!defined.insert(symbol).second)
        return op->emitOpError("defines the symbol ") << symbol.str() << " a second time";
    Dims taken = symbolsIn(op->getOperands());
    for (Dim symbol : symbolsNeededBy(op))
      if (!inputs.contains(symbol) && !llvm::is_contained(taken, symbol))
        return op->emitOpError("mentions the symbol ")
               << symbol.str() << " without taking its definition";
    return mlir::success();
  };
  return mlir::failure(function->walk<mlir::WalkOrder::PreOrder>(verifyOp).wasInterrupted());
}

} // namespace tenon
