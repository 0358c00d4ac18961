#include "exporters/ExternalWeights.h"

#include "core/ir/Parameters.h"
#include "core/ir/State.h"
#include "exporters/Names.h"
#include "exporters/Types.h"
#include "formats/ElementType.h"
#include "formats/Safetensors.h"
#include "formats/iree/Dialects.h"
#include "formats/torch/Weights.h"
#include "support/Spill.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace tenon::exporters {
namespace {

using mlir::func::FuncOp;

/// The scope that iree-turbine and `iree-import-onnx` use.
constexpr llvm::StringLiteral scope = "model";

/// A constant up to this size that is no weight of the model stays in the module. So most modules
/// need nothing that a checkpoint lacks.
constexpr int64_t mostInlineBytes = 1 << 16;

/// Erases the op that defines `value`, if nothing uses that, and then likewise those before it.
void eraseIfUnused(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (!op || !op->use_empty())
    return;
  llvm::SetVector<mlir::Value> operands(op->operand_begin(), op->operand_end());
  op->erase();
  llvm::for_each(operands, eraseIfUnused);
}

/// Empty unless `attribute` has a tensor's elements as an array does.
ArrayRef<char> bytesIn(mlir::Attribute attribute) {
  if (auto resource = dyn_cast_or_null<mlir::DenseResourceElementsAttr>(attribute))
    return resource.getData();
  auto dense = dyn_cast_or_null<mlir::DenseIntOrFPElementsAttr>(attribute);
  return dense && !dense.getElementType().isInteger(1) ? dense.getRawData() : ArrayRef<char>();
}

} // namespace

ExternalWeights::ExternalWeights(FuncOp core, Reporter &reporter) : reporter(reporter) {
  for (auto [position, type] : llvm::enumerate(core.getArgumentTypes()))
    if (auto initial = core.getArgAttrOfType<mlir::IntegerAttr>(position, initialAttribute)) {
      auto name = core.getArgAttrOfType<mlir::StringAttr>(position, parameterAttribute);
      states.push_back({name ? name.str() : "", weightsOf(core.getContext())[initial.getInt()]});
    }

  // Tied weights have one position.
  llvm::MapVector<std::pair<int64_t, mlir::Type>, SmallVector<WeightOp, 1>> uses;
  core.walk([&](WeightOp weight) {
    if (weight->hasAttr(parameterAttribute))
      uses[{weight.getPosition(), weight.getType()}].push_back(weight);
  });
  unsigned first = core.getNumArguments();
  core->setAttr(firstParameterAttribute, mlir::Builder(core).getI64IntegerAttr(first));
  auto types = llvm::to_vector(llvm::make_second_range(llvm::make_first_range(uses)));
  std::ignore = core.insertArguments(SmallVector<unsigned>(types.size(), first), types, {},
                                     SmallVector<mlir::Location>(types.size(), core.getLoc()));
  for (auto [position, weights] : llvm::enumerate(llvm::make_second_range(uses))) {
    arguments.push_back({weights[0]->getAttrOfType<mlir::StringAttr>(parameterAttribute).str(),
                         arrayOf(weights[0])});
    for (WeightOp weight : weights) {
      weight.replaceAllUsesWith(core.getArgument(first + position));
      weight.erase();
    }
  }
}

void ExternalWeights::loadIn(mlir::ModuleOp exported) {
  module = exported;
  iree::loadDialects(*module.getContext());
  names.insert(safetensorsMetadata);
  auto functions = llvm::to_vector(module.getOps<FuncOp>());
  for (FuncOp function : functions)
    symbols.insert(function.getName());
  llvm::erase_if(functions, [](FuncOp function) { return !function.isPublic(); });
  firstFunction = &module.getBody()->front();

  loadArguments(functions.front());
  if (functions.size() > 1)
    loadInitialState(functions[1]);
  loadLargeConstants();
}

void ExternalWeights::loadArguments(FuncOp function) {
  auto builder = mlir::OpBuilder::atBlockBegin(&function.front());
  llvm::BitVector gone(function.getNumArguments());
  for (auto [argument, parameter] :
       llvm::zip_equal(function.getArguments().take_back(arguments.size()), arguments)) {
    if (!argument.use_empty())
      argument.replaceAllUsesWith(load(builder, parameter, argument.getType()));
    gone.set(argument.getArgNumber());
  }
  std::ignore = function.eraseArguments(gone);
}

void ExternalWeights::loadInitialState(FuncOp function) {
  mlir::Operation *end = function.front().getTerminator();
  mlir::OpBuilder builder(end);
  for (auto [result, state] : llvm::zip_equal(end->getOpOperands(), states))
    if (mlir::Value old = result.get(); !state.name.empty()) {
      result.set(load(builder, state, old.getType()));
      eraseIfUnused(old);
    }
}

void ExternalWeights::loadLargeConstants() {
  int64_t count = 0;
  for (mlir::Operation *op : torch::opsOf(module))
    for (mlir::NamedAttribute attribute : op->getAttrDictionary()) {
      ArrayRef<char> bytes = bytesIn(attribute.getValue());
      if (std::ssize(bytes) <= mostInlineBytes)
        continue;
      mlir::ShapedType type = cast<mlir::ElementsAttr>(attribute.getValue()).getShapedType();
      if (op->getNumResults() != 1 || op->getResult(0).getType() != type)
        continue;
      Array array = Array::borrow(dtypeOfElement(torch::elementOf(type.getElementType())),
                                  type.getShape(), bytes.data(), nullptr);
      mlir::OpBuilder builder(op);
      op->getResult(0).replaceAllUsesWith(
          load(builder, {format("tenon.constant{0}", count++), array}, type));
      op->erase();
      break;
    }
}

mlir::Value ExternalWeights::load(mlir::OpBuilder &builder, const Parameter &parameter,
                                  mlir::Type type) {
  // Only StableHLO has unsigned types, and IREE takes no global of one.
  if (auto tensor = cast<mlir::RankedTensorType>(type);
      tensor.getElementType().isUnsignedInteger()) {
    mlir::OperationState bitcast(module.getLoc(), "stablehlo.bitcast_convert");
    bitcast.addOperands(load(
        builder, parameter, tensor.clone(builder.getIntegerType(tensor.getElementTypeBitWidth()))));
    bitcast.addTypes(type);
    return builder.create(bitcast)->getResult(0);
  }
  mlir::FlatSymbolRefAttr &symbol = globals[{parameter.array.data(), type}];
  if (!symbol) {
    auto tensor = cast<mlir::RankedTensorType>(type);
    Array array = parameter.array.viewed(parameter.array.dtype(), tensor.getShape());
    if (tensor.getElementTypeBitWidth() == 32 && bytesOf(array.dtype()) == 8)
      array = spill(Types(type.getContext(), {"i64", "f64"}, reporter)
                        .demoted(array, mlir::NameLoc::get(builder.getStringAttr(
                                            format("the weight '{0}'", parameter.name)))));
    if (std::cmp_not_equal(llvm::divideCeil(tensor.getElementTypeBitWidth(), 8),
                           bytesOf(array.dtype())))
      fail<InternalError>("the weight '{0}' is exported as {1}", parameter.name, type);
    std::string name = takeName(
        llvm::json::isUTF8(parameter.name) ? parameter.name : llvm::json::fixUTF8(parameter.name),
        names);
    stored.emplace_back(name, array);

    symbol = mlir::FlatSymbolRefAttr::get(type.getContext(), takeSymbol("weight." + name, symbols));
    mlir::OperationState global(module.getLoc(), iree::globalOp);
    global.addAttribute("sym_name", symbol.getAttr());
    global.addAttribute("sym_visibility", builder.getStringAttr("private"));
    global.addAttribute("type", mlir::TypeAttr::get(type));
    // IREE compares a key with the text of the header, escapes and all.
    global.addAttribute("initial_value",
                        iree::parameterAttribute({scope.str(), spelledInSafetensors(name)}, type));
    mlir::OpBuilder(firstFunction).create(global);
  }
  mlir::OperationState state(module.getLoc(), iree::loadOp);
  state.addAttribute("global", symbol);
  state.addTypes(type);
  return builder.create(state)->getResult(0);
}

void ExternalWeights::write(OutputFile &file) const { writeSafetensors(stored, file); }

} // namespace tenon::exporters
