#include "exporters/KeptOps.h"

#include "core/builder/Builder.h"
#include "exporters/Names.h"
#include "transforms/Passes.h"

namespace tenon::exporters {
namespace {

using mlir::func::FuncOp;

constexpr llvm::StringLiteral opAttribute = "tenon.op";

SmallVector<KeptOp> keptOpsOf(FuncOp function) {
  SmallVector<KeptOp> ops;
  function.walk([&](KeptOp op) { ops.push_back(op); });
  return ops;
}

/// `shape`, with the constants that `other` has.
Dims withConstants(ArrayRef<Dim> shape, ArrayRef<Dim> other) {
  Dims merged(shape);
  for (auto [dim, known] : llvm::zip_equal(merged, other))
    dim = known.constant() ? known : dim;
  return merged;
}

/// Since the import, requirements may have fixed dims of the operands.
void fixSizes(FuncOp function, KeptOp op) {
  Substitution fixed;
  for (auto [argument, operand] : llvm::zip(function.getArguments(), op.getArguments()))
    for (auto [dim, given] : llvm::zip_equal(shapeOf(argument), shapeOf(operand)))
      if (given.constant() && dim.isSymbol())
        fixed[dim] = given;
  auto fix = [&](Dim dim) { return substitute(dim, fixed); };
  function->walk([&](mlir::Operation *inner) {
    mapDims(inner, fix);
    for (mlir::Region &region : inner->getRegions())
      for (mlir::Value argument : tensorsIn(region.getArguments()))
        argument.setType(TensorType::get(
            op.getContext(), llvm::map_to_vector(shapeOf(argument), fix), dtypeOf(argument)));
  });
  function.setType(mlir::FunctionType::get(op.getContext(), function.front().getArgumentTypes(),
                                           function.front().back().getOperandTypes()));
}

/// A call and its function must agree on which sizes are static.
void matchResults(FuncOp function, KeptOp op) {
  mlir::Operation *end = function.front().getTerminator();
  for (auto [returned, result] : llvm::zip(end->getOpOperands(), op.getResults())) {
    auto typeLike = [](mlir::Value value, mlir::Value other) {
      return TensorType::get(value.getContext(), withConstants(shapeOf(value), shapeOf(other)),
                             dtypeOf(value));
    };
    TensorType inner = typeLike(returned.get(), result), outer = typeLike(result, returned.get());
    if (inner != returned.get().getType()) {
      Builder builder(function, nullptr);
      builder.moveBefore(end);
      returned.set(valueOf(builder.refine(tensorOf(returned.get()), inner.getShape())));
    }
    if (TensorType old = typeOf(result); outer != old) {
      Builder builder(op->getParentOfType<FuncOp>(), nullptr);
      builder.moveBefore(op->getNextNode());
      result.setType(outer);
      mlir::Value refined = valueOf(builder.refine(tensorOf(result), old.getShape()));
      result.replaceAllUsesExcept(refined, refined.getDefiningOp());
    }
  }
  function.setType(mlir::FunctionType::get(op.getContext(), function.getArgumentTypes(),
                                           end->getOperandTypes()));
}

/// The types with each dynamic dim as one and the same symbol, as an export has them.
SmallVector<mlir::Type> exportedTypes(mlir::ValueRange values) {
  return llvm::map_to_vector(tensorsIn(values), [](mlir::Value value) -> mlir::Type {
    Dims unknown(shapeOf(value).size(), Dim::symbol("size"));
    return TensorType::get(value.getContext(), withConstants(unknown, shapeOf(value)),
                           dtypeOf(value));
  });
}

class Specializer {
public:
  Specializer(mlir::ModuleOp module, ArrayRef<std::string> reserved) : symbols(module) {
    taken.insert_range(reserved);
  }

  void specializeIn(FuncOp caller) {
    for (KeptOp op : keptOpsOf(caller))
      op.setDefinition(share(functionFor(op), op).getName());
  }

private:
  mlir::OwningOpRef<FuncOp> functionFor(KeptOp op) {
    if (!op.getDefinition())
      return FuncOp::create(op.getLoc(), "",
                            mlir::FunctionType::get(op.getContext(),
                                                    exportedTypes(op.getArguments()),
                                                    exportedTypes(op.getResults())));
    mlir::OwningOpRef<FuncOp> function =
        symbols.lookup<FuncOp>(op.getDefinitionAttr().getAttr()).clone();
    fixSizes(*function, op);
    applyRequirements(*function);
    simplifyOps(*function);
    matchResults(*function, op);
    specializeIn(*function);
    return function;
  }

  /// Adds `function` to the module, unless that has its equal.
  FuncOp share(mlir::OwningOpRef<FuncOp> function, KeptOp op) {
    mlir::Builder builder(op.getContext());
    mlir::DictionaryAttr notes = builder.getDictionaryAttr({{opAttribute, op.getOpAttr()},
                                                            {"tenon.attributes", op.getSettings()},
                                                            {"tenon.operands", op.getRoles()}});
    // XLA gives a function one set of sizes, so only calls with the same dims share it.
    mlir::Type given =
        builder.getFunctionType(tensorsIn(op.getOperands()).getTypes(), function->getResultTypes());
    SmallVector<FuncOp> &alike = made[{notes, given}];
    for (FuncOp other : alike)
      if (mlir::OperationEquivalence::isRegionEquivalentTo(
              &other.getBody(), &function->getBody(), mlir::OperationEquivalence::IgnoreLocations))
        return other;

    function->setName(takeSymbol(op.getOp().str(), taken));
    function->setPrivate();
    function.get()->setDiscardableAttrs(notes);
    symbols.insert(alike.emplace_back(function.release()));
    return alike.back();
  }

  mlir::SymbolTable symbols;
  llvm::StringSet<> taken;
  DenseMap<std::pair<mlir::Attribute, mlir::Type>, SmallVector<FuncOp>> made;
};

} // namespace

void specializeKeptOps(FuncOp core, ArrayRef<std::string> reserved) {
  Specializer(core->getParentOfType<mlir::ModuleOp>(), reserved).specializeIn(core);
}

FuncOp definitionOf(KeptOp op) {
  return op->getParentOfType<mlir::ModuleOp>().lookupSymbol<FuncOp>(op.getDefinitionAttr());
}

void declareKeptOps(mlir::ModuleOp exported, FuncOp core, const Types &types) {
  auto builder = mlir::OpBuilder::atBlockEnd(exported.getBody());
  DenseSet<mlir::Attribute> declared;
  for (KeptOp op : keptOpsOf(core)) {
    if (!declared.insert(op.getDefinitionAttr()).second)
      continue;
    FuncOp definition = definitionOf(op);
    FuncOp function =
        FuncOp::create(builder, exported.getLoc(), definition.getName(),
                       types.function(definition.getArgumentTypes(), definition.getResultTypes()));
    function.setPrivate();
    function->setDiscardableAttrs(definition->getDiscardableAttrDictionary());
  }
}

void defineKeptOps(mlir::ModuleOp exported, mlir::ModuleOp core,
                   function_ref<mlir::OwningOpRef<mlir::ModuleOp>(FuncOp)> exportFunction) {
  // The loop comes to the declarations that it appends too.
  for (FuncOp function : exported.getOps<FuncOp>()) {
    if (!function.isExternal() || !function->hasAttr(opAttribute))
      continue;
    auto definition = core.lookupSymbol<FuncOp>(function.getName());
    if (definition.isExternal())
      continue;
    mlir::OwningOpRef<mlir::ModuleOp> own;
    try {
      own = exportFunction(definition);
    } catch (const Error &error) {
      fail("{0}\nthis is in the function for --keep-op {1}; the op may export if it is not kept",
           error.what(), function->getAttrOfType<mlir::StringAttr>(opAttribute).getValue());
    }
    auto parts = llvm::to_vector(own->getOps<FuncOp>());
    if (parts.front().getFunctionType() != function.getFunctionType())
      fail<InternalError>("the kept op '{0}' is defined with another type", function.getName());
    function.getBody().takeBody(parts.front().getBody());
    for (FuncOp callee : llvm::drop_begin(parts))
      if (!exported.lookupSymbol(callee.getName()))
        callee->moveBefore(exported.getBody(), exported.getBody()->end());
  }

  DenseSet<mlir::Attribute> used;
  exported.walk([&](mlir::Operation *op) {
    op->getAttrDictionary().walk(
        [&](mlir::FlatSymbolRefAttr name) { used.insert(name.getAttr()); });
    if (mlir::Attribute properties = op->isRegistered() ? nullptr : op->getPropertiesAsAttribute())
      properties.walk([&](mlir::FlatSymbolRefAttr name) { used.insert(name.getAttr()); });
  });
  for (FuncOp function : llvm::make_early_inc_range(exported.getOps<FuncOp>()))
    if (function->hasAttr(opAttribute) && !used.contains(function.getSymNameAttr()))
      function.erase();
}

} // namespace tenon::exporters
