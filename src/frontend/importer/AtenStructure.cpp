/// The torch dialect's ops that have attributes or regions, which rules do not see.

#include "core/builder/Builder.h"
#include "formats/ElementType.h"
#include "formats/torch/Dialect.h"
#include "frontend/aten/Complex.h"
#include "frontend/aten/Control.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/importer/Keeping.h"
#include "frontend/importer/Parameters.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/onnx/Rules.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringSwitch.h"

namespace tenon {
namespace {

/// Far more than any model's modules nest, and little enough for the stack.
constexpr size_t deepestCall = 128;

const aten::Value &operandAt(ArrayRef<aten::Value> operands, size_t position) {
  check(position < operands.size(), "its operand {0} is missing", position);
  return operands[position];
}

/// An object is the path that the names of its slots start with.
std::string slotNameOf(mlir::Operation *op, ArrayRef<aten::Value> operands) {
  if (auto member = op->getAttrOfType<mlir::StringAttr>("name"))
    return (operandAt(operands, 0).text() + member.getValue()).str();
  auto name = op->getAttrOfType<mlir::FlatSymbolRefAttr>("slot");
  check(name != nullptr, "it names no slot");
  return name.getValue().str();
}

} // namespace

mlir::func::FuncOp calleeOf(mlir::func::CallOp call) {
  return mlir::SymbolTable::lookupNearestSymbolFrom<mlir::func::FuncOp>(call, call.getCalleeAttr());
}

AtenImporter::Handler AtenImporter::handlerOf(mlir::Operation *op) {
  if (isDefinedByRegion(op))
    return &AtenImporter::importCalculation;
  return llvm::StringSwitch<Handler>(op->getName().getStringRef())
      .StartsWith("torch.constant.", &AtenImporter::importConstant)
      .Cases({"torch.vtensor.literal", "torch.tensor.literal"}, &AtenImporter::importConstant)
      .Case("torch.prim.If", &AtenImporter::importIf)
      .Case("torch.prim.Loop", &AtenImporter::importLoop)
      .Cases({"torch.shape.calculate", "torch.dtype.calculate"}, &AtenImporter::importCalculation)
      .Case("func.call", &AtenImporter::importCall)
      .Case(torch::operatorOp, &AtenImporter::importOnnxNode)
      .Cases({"torch.runtime.assert", "torch.prim.RaiseException"}, &AtenImporter::importAssertion)
      .Cases({"torch.global_slot.get", "torch.prim.GetAttr"}, &AtenImporter::getSlot)
      .Cases({"torch.global_slot.set", "torch.prim.SetAttr"}, &AtenImporter::setSlot)
      .Default(nullptr);
}

aten::Values AtenImporter::importRegion(mlir::Operation *op, unsigned region,
                                        ArrayRef<aten::Value> arguments) {
  check(region < op->getNumRegions(), "its region {0} is missing", region);
  aten::Values results = importBlock(op->getRegion(region).front(), arguments);
  Builder::current().setLocation(op->getLoc());
  return results;
}

aten::Values AtenImporter::importConstant(mlir::Operation *op, aten::Values &) {
  if (op->getName().getStringRef() == torch::noneOp)
    return aten::Value();
  mlir::Attribute value = op->getAttr("value");
  check(value != nullptr, "it has no value");
  if (auto truth = dyn_cast<mlir::BoolAttr>(value))
    return aten::Value::ofBool(truth.getValue());
  if (auto integer = dyn_cast<mlir::IntegerAttr>(value))
    return aten::Value::ofInteger(integer.getValue().sextOrTrunc(64).getSExtValue());
  if (auto real = dyn_cast<mlir::FloatAttr>(value))
    return aten::Value::ofElement(scalar(real.getValueAsDouble(), DType::F64));
  if (auto text = dyn_cast<mlir::StringAttr>(value))
    return aten::Value::ofText(text);
  auto weight = dyn_cast<torch::WeightAttr>(value);
  check(weight != nullptr, "{0} is no constant of the torch dialect", value);
  auto name = op->getAttrOfType<mlir::StringAttr>(torch::weightNameAttribute);
  auto tensorOf = [&](const Array &array) {
    return hasParameters && name ? parameter(name, array) : constant(array);
  };
  const torch::Declaration &stored = weight.getTensorType().getDeclaration();
  if (std::optional<DType> part = partOfElement(stored.element)) {
    Sizes shape = stored.sizes.value_or(Sizes());
    shape.push_back(2);
    aten::Value pairs = tensorOf(source.weights[weight.getPosition()].viewed(*part, shape));
    return aten::viewAsComplex(pairs.alias());
  }
  Array array = arrayOf(weight, source.weights);
  // Builtin tensors may be signless, and then the op's own type says which they are.
  if (std::optional<torch::Declaration> declared =
          op->getNumResults() == 1 ? torch::declarationOf(op->getResult(0).getType())
                                   : std::nullopt)
    if (std::optional<DType> dtype = dtypeNumbered(declared->element);
        dtype && isInteger(*dtype) && isInteger(array.dtype()) &&
        bytesOf(*dtype) == bytesOf(array.dtype()))
      array = array.viewed(*dtype, array.shape());
  return tensorOf(array);
}

aten::Values AtenImporter::importIf(mlir::Operation *op, aten::Values &operands) {
  return aten::branchOn(
      operandAt(operands, 0).dim(), [&] { return importRegion(op, 0, {}); },
      [&] { return importRegion(op, 1, {}); });
}

aten::Values AtenImporter::importLoop(mlir::Operation *op, aten::Values &operands) {
  Dim starts = operandAt(operands, 1).dim();
  return aten::loop(operands[0].dim(), starts, ArrayRef<aten::Value>(operands).drop_front(2),
                    [&](Dim step, ArrayRef<aten::Value> carried) {
                      aten::Values arguments = aten::Value::ofInteger(step);
                      llvm::append_range(arguments, carried);
                      return importRegion(op, 0, arguments);
                    });
}

aten::Values AtenImporter::importCalculation(mlir::Operation *op, aten::Values &) {
  return importRegion(op, 0, {});
}

aten::Values AtenImporter::importCall(mlir::Operation *op, aten::Values &operands) {
  mlir::func::FuncOp callee = calleeOf(cast<mlir::func::CallOp>(op));
  check(callee && !callee.isExternal(), "the function that it calls has no body in this file");
  check(callee != function && !llvm::is_contained(callers, callee.getOperation()),
        "the function '{0}' calls itself, which is not supported", callee.getName());
  check(callers.size() < deepestCall, "calls are nested too deeply");
  callers.push_back(callee);
  llvm::scope_exit leave([&] { callers.pop_back(); });
  return importRegion(callee, 0, operands);
}

aten::Values AtenImporter::importOnnxNode(mlir::Operation *op, aten::Values &operands) {
  check(op->getNumRegions() == 0, "an ONNX node with subgraphs cannot stand among ATen ops");
  onnx::Node node;
  node.opset = opsetOf(function, op);
  for (const aten::Value &operand : operands)
    node.inputs.push_back(operand.isNone() ? Value() : Value(operand.tensor()));
  node.attributes = attributesOf(op, source.weights);
  for (mlir::Type type : op->getResultTypes())
    node.outputIsNamed.push_back(!isa<torch::NoneType>(type));
  aten::Values results;
  for (const Value &result : onnx::Rules::all().find(kindOf(op))->apply(node))
    results.push_back(result ? result.asTensor("a result among ATen ops") : Tensor());
  results.resize(op->getNumResults());
  return results;
}

aten::Values AtenImporter::importAssertion(mlir::Operation *op, aten::Values &operands) {
  const aten::Value &first = operandAt(operands, 0);
  auto message = op->getAttrOfType<mlir::StringAttr>("message");
  if (!message)
    fail<aten::Raised>("{0}: the model raises {1}", describe(op->getLoc()), first);
  require(first.truth(), "{}", message.getValue());
  return {};
}

aten::Values AtenImporter::getSlot(mlir::Operation *op, aten::Values &operands) {
  std::string name = slotNameOf(op, operands);
  check(slots.contains(name), "the slot '{0}' has no initial value", name);
  return slots[name];
}

aten::Values AtenImporter::setSlot(mlir::Operation *op, aten::Values &operands) {
  getSlot(op, operands);
  check(!Builder::current().isNested(),
        "a slot cannot be set inside a branch or a loop; write to its tensor instead");
  slots[slotNameOf(op, operands)] = operandAt(operands, op->hasAttr("name") ? 1 : 0);
  return {};
}

} // namespace tenon
