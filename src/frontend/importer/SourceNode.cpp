#include "frontend/importer/SourceNode.h"

#include "formats/ElementType.h"
#include "frontend/onnx/Rules.h"

namespace tenon {
namespace {

template <typename Element> bool isListOf(mlir::ArrayAttr list) {
  return llvm::all_of(list, llvm::IsaPred<Element>);
}

int64_t integerOf(mlir::Attribute value) {
  return cast<mlir::IntegerAttr>(value).getValue().getSExtValue();
}

double realOf(mlir::Attribute value) { return cast<mlir::FloatAttr>(value).getValueAsDouble(); }

StringRef textOf(mlir::Attribute value) { return cast<mlir::StringAttr>(value).getValue(); }

onnx::Type typeOf(mlir::Type type) {
  auto list = dyn_cast<torch::ListType>(type);
  auto tensor = dyn_cast<torch::ValueTensorType>(list ? list.getContained() : type);
  check(tensor != nullptr, "only tensors and sequences of tensors are supported");
  const torch::Declaration &declared = tensor.getDeclaration();
  return {dtypeOfElement(declared.element), std::ssize(declared.sizes.value_or(Sizes())),
          list != nullptr};
}

onnx::Attribute decode(StringRef name, mlir::Attribute value, const WeightTable &weights) {
  if (isa<mlir::IntegerAttr>(value))
    return integerOf(value);
  if (isa<mlir::FloatAttr>(value))
    return realOf(value);
  if (isa<mlir::StringAttr>(value))
    return textOf(value);
  if (auto weight = dyn_cast<torch::WeightAttr>(value))
    return arrayOf(weight, weights);
  if (auto type = dyn_cast<mlir::TypeAttr>(value))
    return typeOf(type.getValue());
  if (auto list = dyn_cast<mlir::ArrayAttr>(value)) {
    if (isListOf<mlir::IntegerAttr>(list))
      return llvm::map_to_vector<4>(list, integerOf);
    if (isListOf<mlir::FloatAttr>(list))
      return llvm::map_to_vector<4>(list, realOf);
    if (isListOf<mlir::StringAttr>(list))
      return llvm::map_to_vector<4>(list, textOf);
  }
  fail("the attribute '{0}' is of a kind that no supported op takes", name);
}

} // namespace

bool isOnnxNode(mlir::Operation *op) { return op->getName().getStringRef() == torch::operatorOp; }

std::string kindOf(mlir::Operation *op) {
  StringRef type = op->getAttrOfType<mlir::StringAttr>("name").getValue();
  type.consume_front(torch::onnxOpPrefix);
  auto domain = op->getAttrOfType<mlir::StringAttr>(torch::domainAttribute);
  return domain ? (domain.getValue() + "." + type).str() : type.str();
}

int64_t opsetOf(mlir::Operation *function, mlir::Operation *op) {
  auto others = function->getAttrOfType<mlir::DictionaryAttr>(torch::opsetsAttribute);
  auto domain = op->getAttrOfType<mlir::StringAttr>(torch::domainAttribute);
  mlir::Attribute version = function->getAttr(torch::opsetAttribute);
  if (domain)
    version = others ? others.get(domain) : nullptr;
  if (mlir::Attribute own = op->getAttr(torch::opsetAttribute))
    version = own;
  if (isa_and_nonnull<mlir::IntegerAttr>(version))
    return integerOf(version);
  // A file from before opsets names none. ONNX Runtime gives its newest to one that names others.
  return !domain && others && !others.empty() ? onnx::newestOpset : 1;
}

llvm::StringMap<onnx::Attribute> attributesOf(mlir::Operation *op, const WeightTable &weights) {
  llvm::StringMap<onnx::Attribute> attributes;
  for (mlir::NamedAttribute attribute : op->getAttrs())
    if (StringRef name = attribute.getName(); name.consume_front(torch::onnxAttributePrefix))
      attributes[name] = decode(name, attribute.getValue(), weights);
  if (auto names = op->getAttrOfType<mlir::ArrayAttr>(torch::subgraphNamesAttribute))
    for (auto [position, name] : llvm::enumerate(names))
      attributes[textOf(name)] = static_cast<int64_t>(position);
  return attributes;
}

} // namespace tenon
