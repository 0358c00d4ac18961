#include "formats/Values.h"

#include "support/Error.h"

#include "mlir/IR/Builders.h"

namespace tenon {
namespace {

using mlir::func::FuncOp;

template <typename Item> Item itemOf(mlir::Attribute list, unsigned position) {
  auto items = dyn_cast_or_null<mlir::ArrayAttr>(list);
  return items && position < items.size() ? dyn_cast<Item>(items[position]) : nullptr;
}

StringRef textOf(mlir::Attribute list, unsigned position) {
  auto text = itemOf<mlir::StringAttr>(list, position);
  return text ? text.getValue() : "";
}

mlir::Attribute dimNamesOf(mlir::Value value) {
  if (auto result = dyn_cast<mlir::OpResult>(value))
    return itemOf<mlir::ArrayAttr>(result.getOwner()->getAttr(torch::dimNamesAttribute),
                                   result.getResultNumber());
  auto argument = cast<mlir::BlockArgument>(value);
  auto function = dyn_cast<FuncOp>(argument.getOwner()->getParentOp());
  return function ? function.getArgAttr(argument.getArgNumber(), torch::dimNamesAttribute)
                  : nullptr;
}

void setDimNames(mlir::Value value, mlir::ArrayAttr names) {
  if (auto argument = dyn_cast<mlir::BlockArgument>(value)) {
    if (auto function = dyn_cast<FuncOp>(argument.getOwner()->getParentOp()))
      function.setArgAttr(argument.getArgNumber(), torch::dimNamesAttribute, names);
    return;
  }
  mlir::Operation *op = value.getDefiningOp();
  mlir::Builder builder(value.getContext());
  auto all = llvm::map_to_vector(op->getResults(), [&](mlir::Value result) {
    mlir::Attribute own = result == value ? names : dimNamesOf(result);
    return own ? own : builder.getArrayAttr({});
  });
  op->setAttr(torch::dimNamesAttribute, builder.getArrayAttr(all));
}

} // namespace

ValueNames::ValueNames(FuncOp function) {
  auto offer = [&](mlir::Value value, const std::string &name) {
    if (!name.empty() && !values.contains(name))
      add(name, value);
  };
  auto offerResults = [&](mlir::Operation *op) {
    for (mlir::OpResult result : op->getResults())
      offer(result, nameOfResult(result).str());
  };
  for (mlir::BlockArgument argument : function.getArguments())
    offer(argument, nameOfInput(function, argument.getArgNumber()));
  for (auto [position, value] : llvm::enumerate(function.front().back().getOperands()))
    offer(value, nameOfOutput(function, position));
  // Branches may use one name each, so the outer values choose first.
  for (mlir::Operation &op : function.front())
    offerResults(&op);
  function.walk(offerResults);

  function.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
    SmallVector<mlir::Value> defined(op->getResults());
    for (mlir::Region &region : op->getRegions())
      llvm::append_range(defined, region.getArguments());
    for (mlir::Value value : defined)
      if (!names.contains(value))
        add(tenon::format("value{0}", names.size()), value);
  });
}

StringRef ValueNames::add(const std::string &wanted, mlir::Value value) {
  std::string name = wanted;
  for (int64_t copy = 1; values.contains(name); ++copy)
    name = tenon::format("{0}_{1}", wanted, copy);
  StringRef stored = values.try_emplace(name, value).first->getKey();
  names.try_emplace(value, stored);
  return stored;
}

std::string nameOfInput(FuncOp function, unsigned position) {
  auto name = function.getArgAttrOfType<mlir::StringAttr>(position, torch::valueNameAttribute);
  return name ? name.str() : tenon::format("input{0}", position);
}

StringRef nameOfResult(mlir::OpResult result) {
  return textOf(result.getOwner()->getAttr(torch::resultNamesAttribute), result.getResultNumber());
}

std::string nameOfOutput(FuncOp function, unsigned position) {
  auto name = function.getResultAttrOfType<mlir::StringAttr>(position, torch::valueNameAttribute);
  return name ? name.str() : tenon::format("output{0}", position);
}

std::optional<NamedDeclaration> declarationOf(mlir::Value value) {
  mlir::Type type = value.getType();
  if (auto optional = dyn_cast<torch::OptionalType>(type))
    type = optional.getContained();
  if (auto list = dyn_cast<torch::ListType>(type))
    type = list.getContained();
  std::optional<torch::Declaration> declared = torch::declarationOf(type);
  if (!declared)
    return std::nullopt;
  NamedDeclaration named{*declared};
  for (unsigned axis : llvm::seq(declared->sizes.value_or(Sizes()).size()))
    named.dimNames.push_back(textOf(dimNamesOf(value), axis).str());
  return named;
}

void declare(mlir::Value tensor, const NamedDeclaration &declaration) {
  mlir::Builder builder(tensor.getContext());
  const torch::Declaration &plain = declaration;
  if (isa<torch::MutableTensorType>(tensor.getType()))
    tensor.setType(torch::MutableTensorType::get(tensor.getContext(), plain));
  else
    tensor.setType(torch::ValueTensorType::get(tensor.getContext(), plain));
  setDimNames(tensor, builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(declaration.dimNames)));
}

void updateSignature(FuncOp function) {
  mlir::Block &body = function.front();
  function.setType(mlir::FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                           body.back().getOperandTypes()));
}

} // namespace tenon
