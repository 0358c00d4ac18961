#include "exporters/Module.h"

#include "core/ir/Blame.h"
#include "core/ir/State.h"
#include "exporters/Demotion.h"
#include "exporters/KeptOps.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"

namespace tenon::exporters {
namespace {

using mlir::Type;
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
  FuncOp function =
      FuncOp::create(builder, module.getLoc(), name, types.function(arguments, results));
  function.addEntryBlock();
  return function;
}

/// Adds a function that returns the first value of each argument that is state, if there is one.
void addInitialState(mlir::ModuleOp module, FuncOp core, StringRef name, Types &types,
                     const Writers &writers) {
  SmallVector<Type> results;
  SmallVector<Array> arrays;
  SmallVector<std::string> names;
  for (auto [position, type] : llvm::enumerate(core.getArgumentTypes()))
    if (auto initial = core.getArgAttrOfType<mlir::IntegerAttr>(position, initialAttribute)) {
      auto tensor = cast<TensorType>(type);
      Array array = weightsOf(core.getContext())[initial.getInt()];
      array = array.viewed(tensor.getDType(), tensor.getSizes().value_or(Sizes(array.shape())));
      names.push_back(tenon::format("state{0}", arrays.size()));
      arrays.push_back(types.demoted(array, module.getLoc()));
      results.push_back(type);
    }
  if (!results.empty())
    writers.constants(addFunction(module, name, {}, results, types).front(), arrays, names);
}

void removeDeadOps(mlir::ModuleOp module) {
  module->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](mlir::Operation *op) {
    // An op of a dialect that is not loaded, as StableHLO's are, has an effect only if it says so.
    bool isDead = op->isRegistered() ? mlir::isOpTriviallyDead(op)
                                     : op->use_empty() && !op->hasAttr("has_side_effect");
    if (op->getNumResults() > 0 && isDead)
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

mlir::OwningOpRef<mlir::ModuleOp> exportModule(FuncOp core, const ExportOptions &options,
                                               Types &types, const Writers &writers) {
  checkDemotion(core, types);
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(core.getContext()));

  std::string name = options.functionName.empty() ? core.getName().str() : options.functionName;
  FuncOp function =
      addFunction(*module, name, core.getArgumentTypes(), core.getResultTypes(), types);
  for (auto [position, type] : llvm::enumerate(core.getArgumentTypes()))
    function.setArgAttrs(position, describePort(type, core.getArgAttrDict(position), types));
  for (auto [position, type] : llvm::enumerate(core.getResultTypes()))
    function.setResultAttrs(position, describePort(type, core.getResultAttrDict(position), types));
  writers.body(function.front());
  blameNothing();
  addInitialState(*module, core, initialStateOf(name), types, writers);
  declareKeptOps(*module, core, types);

  removeDeadOps(*module);
  if (writers.polish)
    writers.polish(function.front());
  verify(*module);
  return module;
}

} // namespace tenon::exporters
