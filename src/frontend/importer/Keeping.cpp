#include "frontend/importer/Keeping.h"

#include "core/builder/Builder.h"
#include "core/builder/Carry.h"
#include "core/ir/Call.h"
#include "formats/ElementType.h"
#include "formats/KeptOps.h"
#include "formats/Values.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/importer/SourceNode.h"
#include "interpreter/Interpreter.h"

namespace tenon {
namespace {

/// ONNX's integers are signed, and those of other dialects have no sign.
mlir::Attribute settingOf(StringRef name, mlir::Attribute value) {
  mlir::Builder builder(value.getContext());
  if (auto integer = dyn_cast<mlir::IntegerAttr>(value))
    return builder.getI64IntegerAttr(integer.getValue().getSExtValue());
  if (auto list = dyn_cast<mlir::ArrayAttr>(value))
    return builder.getArrayAttr(
        llvm::map_to_vector(list, [&](mlir::Attribute item) { return settingOf(name, item); }));
  check(isa<mlir::FloatAttr, mlir::StringAttr>(value),
        "--keep-op: a call cannot have an attribute of the kind of '{0}'", name);
  return value;
}

} // namespace

std::string nameOfOp(mlir::Operation *op) {
  return isOnnxNode(op) ? kindOf(op) : op->getName().stripDialect().str();
}

bool isKept(const Source &source, mlir::Operation *op) {
  if (source.keptOps.empty() || (op->getNumRegions() > 0 && !isDefinedByRegion(op)) ||
      (isOnnxNode(op) ? kindOf(op) == "Constant" : isAtenScaffolding(op)))
    return false;
  return isAmong(source.keptOps, nameOfOp(op), isOnnxNode(op));
}

bool isKnown(Tensor x) {
  return x.count().constant().value_or(INT64_MAX) <= largestInline && (x.constant() || x.carried());
}

KeptCall::KeptCall(mlir::Operation *op, const WeightTable &weights)
    : name(nameOfOp(op)), location(op->getLoc()) {
  for (mlir::NamedAttribute attribute : op->getAttrs()) {
    StringRef key = attribute.getName();
    if (!key.consume_front(torch::onnxAttributePrefix) || key.empty())
      continue;
    if (auto weight = dyn_cast<torch::WeightAttr>(attribute.getValue()))
      tensorAttributes.emplace_back(key, constant(arrayOf(weight, weights)));
    else
      settings.set(key, settingOf(key, attribute.getValue()));
  }
}

void KeptCall::addOperand(StringRef role, Tensor x) {
  roles.emplace_back(role);
  operands.push_back(x);
}

Tensors KeptCall::finish(ArrayRef<Tensor> like, Definition define) const {
  auto results = llvm::map_to_vector(like, [](Tensor x) {
    return Declared{x.dtype(), llvm::to_vector_of<std::optional<Dim>>(x.shape())};
  });
  if (!define)
    return finish(results);

  // The dims of a function's arguments are constants and symbols.
  Substitution sizes;
  std::vector<Input> inputs;
  for (auto [role, x] : allOperands()) {
    Dims shape = x.shape();
    for (Dim &dim : shape)
      if (!dim.constant())
        dim = sizes.try_emplace(dim, Dim::symbol(format("size{0}", sizes.size()))).first->second;
    inputs.push_back({role.str(), x.dtype(), shape});
  }
  auto module =
      Builder::current().ops().getBlock()->getParentOp()->getParentOfType<mlir::ModuleOp>();
  std::string symbol = format("#{0}", module.getBody()->getOperations().size());
  {
    Builder body(module, symbol, inputs, evaluateOp);
    body.setLocation(location);
    Tensors made = define(ArrayRef(body.inputs()).take_front(operands.size()), sizes);
    check(llvm::equal(made, results,
                      [](Tensor x, const Declared &result) {
                        return x.dtype() == result.dtype && x.rank() == std::ssize(result.shape);
                      }),
          "--keep-op: the types of its results depend on more than those of its inputs");
    body.finish(made, {});
  }
  return finish(results, mlir::FlatSymbolRefAttr::get(module.getContext(), symbol));
}

KeptCall::Declared KeptCall::declared(mlir::Value result) {
  std::optional<torch::Declaration> declared = torch::declarationOf(result.getType());
  if (!isTensor(result) || !declared || !declared->sizes || declared->element == 0)
    fail("--keep-op: Tenon does not know this op, so the file must declare each of its results as "
         "a tensor with a dtype and a rank");
  Declared found{dtypeOfElement(declared->element), {}};
  for (int64_t size : *declared->sizes)
    found.shape.push_back(size < 0 ? std::nullopt : std::optional<Dim>(size));
  return found;
}

Tensors KeptCall::finish(ArrayRef<Declared> results, mlir::FlatSymbolRefAttr definition) const {
  Builder &builder = Builder::current();
  SmallVector<mlir::Type> types, symbols;
  for (const Declared &result : results) {
    Dims shape;
    for (std::optional<Dim> dim : result.shape) {
      shape.push_back(dim ? *dim : Dim::fresh("n"));
      if (!dim)
        symbols.push_back(SymbolType::get(builder.context(), shape.back()));
    }
    types.push_back(builder.type(shape, result.dtype));
  }
  llvm::append_range(types, symbols);

  mlir::OpBuilder &ops = builder.ops();
  auto all = allOperands();
  // The op's own requirements may have fixed dims, which its function then has as constants.
  for (Tensor &x : llvm::make_second_range(all))
    x = builder.simplifyType(x);
  SmallVector<mlir::NamedAttribute> attributes{
      {"op", ops.getStringAttr(name)},
      {"settings", settings.getDictionary(builder.context())},
      {"roles", ops.getStrArrayAttr(llvm::to_vector(llvm::make_first_range(all)))}};
  if (definition)
    attributes.emplace_back("definition", definition);
  builder.setLocation(location);
  mlir::Operation *op =
      builder.insert(KeptOp::getOperationName(),
                     valuesOf(llvm::to_vector(llvm::make_second_range(all))), types, attributes);
  for (mlir::Value token : tokensIn(op->getResults()))
    builder.define(token);
  return tensorsOf(op->getResults());
}

SmallVector<std::pair<StringRef, Tensor>> KeptCall::allOperands() const {
  SmallVector<std::pair<StringRef, Tensor>> all;
  for (auto [role, x] : llvm::zip_equal(roles, operands))
    all.emplace_back(role, x);
  llvm::append_range(all, tensorAttributes);
  return all;
}

} // namespace tenon
