/// The module around the lowered function: its signature, its state, and the last touches.

#include "exporters/linalg/Export.h"

#include "core/ir/Blame.h"
#include "core/ir/State.h"
#include "exporters/linalg/Copies.h"
#include "exporters/linalg/Demotion.h"
#include "exporters/linalg/Lowering.h"
#include "exporters/linalg/Upstream.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"

namespace tenon::linalg {
namespace {

using mlir::func::FuncOp;

/// What the builtin type of an argument or a result does not say.
mlir::DictionaryAttr describePort(Type core, mlir::DictionaryAttr given, const Types &types) {
  mlir::Builder builder(core.getContext());
  mlir::NamedAttrList attributes;
  auto keep = [&](StringRef from, StringRef to) {
    if (mlir::Attribute value = given ? given.get(from) : nullptr)
      attributes.set(to, value);
  };
  keep(nameAttribute, "tenon.name");
  keep(writesAttribute, "tenon.writes");
  if (given && given.contains(initialAttribute))
    attributes.set("tenon.state", builder.getUnitAttr());
  if (DType dtype = types.demoted(cast<TensorType>(core).getDType());
      isUnsigned(dtype) || isNarrow(dtype))
    attributes.set("tenon.dtype", builder.getStringAttr(nameOf(dtype)));
  return attributes.getDictionary(core.getContext());
}

FuncOp addFunction(mlir::ModuleOp module, StringRef name, mlir::TypeRange arguments,
                   mlir::TypeRange results, const Types &types) {
  auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
  auto lowered = [&](mlir::TypeRange cores) {
    return llvm::map_to_vector(
        cores, [&](Type core) -> Type { return types.tensor(cast<TensorType>(core)); });
  };
  FuncOp function = FuncOp::create(builder, module.getLoc(), name,
                                   builder.getFunctionType(lowered(arguments), lowered(results)));
  function.addEntryBlock();
  return function;
}

/// Adds a function that returns the first value of each argument that is state, if there is one.
void addInitialState(mlir::ModuleOp module, FuncOp core, StringRef name, Types &types) {
  SmallVector<Type> results;
  SmallVector<Array> arrays;
  for (auto [position, type] : llvm::enumerate(core.getArgumentTypes()))
    if (auto initial = core.getArgAttrOfType<mlir::IntegerAttr>(position, initialAttribute)) {
      auto tensor = cast<TensorType>(type);
      Array array = weightsOf(core.getContext())[initial.getInt()];
      array = array.viewed(tensor.getDType(), tensor.getSizes().value_or(Sizes(array.shape())));
      arrays.push_back(types.demoted(array, module.getLoc()));
      results.push_back(type);
    }
  if (results.empty())
    return;

  FuncOp function = addFunction(module, name, {}, results, types);
  Code code(function.front());
  DimValues dims(code, types);
  Facts facts;
  TensorCode tensors(code, types, dims, facts);
  Values values;
  for (auto [position, array, type] : llvm::enumerate(arrays, function.getResultTypes()))
    values.push_back(
        tensors.cast(tensors.constant(array, tenon::format("state{0}", position)), type));
  code.op("func.return", values, {});
}

void removeDeadOps(mlir::ModuleOp module) {
  module->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](mlir::Operation *op) {
    if (op->getNumResults() > 0 && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

void verify(mlir::ModuleOp module) {
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](mlir::Diagnostic &diagnostic) {
    if (problem.empty())
      problem = format("{0}: {1}", describe(diagnostic.getLocation()), diagnostic.str());
  });
  if (failed(mlir::verify(module)))
    fail<InternalError>("the export is invalid: {0}", problem);
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> exportFunction(FuncOp core, const ExportOptions &options,
                                                 Reporter &reporter) {
  mlir::MLIRContext *context = core.getContext();
  Types types(context, options.demoted, reporter);
  checkDemotion(core, types);
  loadUpstreamDialects(*context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(mlir::UnknownLoc::get(context));

  std::string name = options.functionName.empty() ? core.getName().str() : options.functionName;
  FuncOp function =
      addFunction(*module, name, core.getArgumentTypes(), core.getResultTypes(), types);
  for (auto [position, type] : llvm::enumerate(core.getArgumentTypes()))
    function.setArgAttrs(position, describePort(type, core.getArgAttrDict(position), types));
  for (auto [position, type] : llvm::enumerate(core.getResultTypes()))
    function.setResultAttrs(position, describePort(type, core.getResultAttrDict(position), types));
  Lowering(core, function.front(), types).run();
  blameNothing();
  addInitialState(*module, core, name + "_initial_state", types);

  removeDeadOps(*module);
  Code code(function.front());
  copyUnknownSplits(code, function.front());
  verify(*module);
  return module;
}

} // namespace tenon::linalg
