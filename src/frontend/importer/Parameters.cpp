#include "frontend/importer/Parameters.h"

#include "core/builder/Builder.h"
#include "core/builder/Carry.h"
#include "core/ir/Parameters.h"
#include "formats/Values.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

bool readsOnlyShapes(mlir::Operation *node) {
  const onnx::Rule *rule = onnx::Rules::all().find(kindOf(node));
  return rule && rule->readsOnlyShapes;
}

/// The values that settings are computed from, where that takes only constants and shapes.
DenseSet<mlir::Value> sourcesOfSettings(ArrayRef<mlir::Operation *> nodes) {
  DenseSet<mlir::Value> fixed, sources;
  for (mlir::Operation *node : nodes)
    if (readsOnlyShapes(node) ||
        (node->getNumRegions() == 0 && llvm::all_of(node->getOperands(), [&](mlir::Value input) {
           return fixed.contains(input) || isa<torch::NoneType>(input.getType());
         })))
      fixed.insert_range(node->getResults());
  for (mlir::Operation *node : llvm::reverse(nodes)) {
    bool isSource = !readsOnlyShapes(node) && llvm::any_of(node->getResults(), [&](mlir::Value x) {
      return sources.contains(x);
    });
    for (mlir::OpOperand &input : node->getOpOperands())
      if (fixed.contains(input.get()) && (isSource || isSetting(input)))
        sources.insert(input.get());
  }
  return sources;
}

/// Short lists of integers are axes, indices and the like, except for a quantised layer's bias.
bool isList(mlir::Value constant, std::optional<DType> dtype) {
  auto isQuantized = [](mlir::Operation *user) {
    std::string kind = isOnnxNode(user) ? "." + kindOf(user) : "";
    return StringRef(kind).contains(".Q") || StringRef(kind).contains("Dequantize");
  };
  return dtype == DType::I64 || dtype == DType::Bool ||
         (dtype == DType::I32 && llvm::none_of(constant.getUsers(), isQuantized));
}

} // namespace

Tensor parameter(StringRef name, const Array &array) {
  if (array.count() == 0)
    return constant(array);
  Builder &builder = Builder::current();
  return tensorOf(
      builder
          .insert(WeightOp::getOperationName(), {},
                  builder.type(dimsOf(array.shape()), array.dtype()),
                  {builder.attribute("position", weightsOf(builder.context()).add(array)),
                   {parameterAttribute, builder.ops().getStringAttr(name)}})
          ->getResult(0));
}

bool isSetting(mlir::OpOperand &input) {
  std::string kind = kindOf(input.getOwner());
  int64_t position = input.getOperandNumber();
  if (kind == "Resize" || kind == "Upsample")
    return position > 0;
  // An exponent that was learnt has an axis.
  if (std::optional<torch::Declaration> declared = torch::declarationOf(input.get().getType());
      kind == "Pow")
    return position == 1 && (!declared || declared->sizes.value_or(Sizes()).empty());
  const onnx::Rule *rule = onnx::Rules::all().find(kind);
  return kind == "If" || (rule && llvm::is_contained(rule->sizeInputs, position));
}

DenseMap<mlir::Operation *, StringRef> parametersOf(mlir::func::FuncOp function) {
  SmallVector<mlir::Operation *> nodes = torch::opsOf(function);
  llvm::erase_if(nodes, std::not_fn(isOnnxNode));
  DenseSet<mlir::Value> settings = sourcesOfSettings(nodes);

  DenseMap<mlir::Operation *, StringRef> names;
  for (mlir::Operation *node : nodes) {
    auto weight =
        node->getAttrOfType<torch::WeightAttr>((torch::onnxAttributePrefix + "value").str());
    if (!weight || kindOf(node) != "Constant" || node->getNumResults() != 1)
      continue;
    const torch::Declaration &declared = weight.getTensorType().getDeclaration();
    mlir::OpResult value = node->getResult(0);
    // An ONNX file names its values. Text that was made of one names only their data.
    auto dataName = node->getAttrOfType<mlir::StringAttr>(torch::weightNameAttribute);
    StringRef name = dataName ? dataName.getValue() : nameOfResult(value);
    bool isInitializer =
        dataName || (!node->hasAttr(torch::nodeNameAttribute) && !name.starts_with("%"));
    bool isLarge = countOf(declared.sizes.value_or(Sizes())) > largestInline;
    if (!name.empty() && (isLarge || (isInitializer && !settings.contains(value) &&
                                      !isList(value, dtypeNumbered(declared.element)))))
      names[node] = name;
  }
  return names;
}

} // namespace tenon
