#include "formats/torch/Reader.h"

#include "formats/torch/Bytecode.h"
#include "formats/torch/ObjectGraph.h"
#include "formats/torch/Text.h"
#include "formats/torch/Turbine.h"
#include "formats/torch/Weights.h"
#include "support/CrashExcuse.h"
#include "support/Limits.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Builders.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

namespace tenon::torch {
namespace {

using mlir::func::FuncOp;

std::string placeOf(mlir::Location location) {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place || place.getLine() == 0)
    return "";
  std::string text = tenon::format("{0}:{1}", place.getFilename().getValue(), place.getLine());
  return place.getColumn() == 0 ? text : tenon::format("{0}:{1}", text, place.getColumn());
}

mlir::OwningOpRef<mlir::ModuleOp> parse(std::unique_ptr<llvm::MemoryBuffer> buffer,
                                        mlir::MLIRContext &context) {
  std::string name = buffer->getBufferIdentifier().str();
  std::string problem;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
    std::string place = placeOf(diagnostic.getLocation());
    if (problem.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
      problem = tenon::format("{0}: {1}", place.empty() ? name : place, diagnostic.str());
  });
  context.printOpOnDiagnostic(false);
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(buffer), {});
  mlir::ParserConfig config(&context);
  acceptNewerAffineMaps(config);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(sources, config);
  if (module)
    return module;
  if (StringRef(problem).contains("Dialect `") ||
      StringRef(problem).contains("unregistered dial") ||
      StringRef(problem).contains("' is unknown"))
    problem = StringRef(problem).split('\n').first.split(" (tried").first.str() +
              "; Tenon reads the torch dialect alone, before any lowering";
  if (llvm::any_of(std::array{"unknown attribute code", "versioning", "a version entry",
                              "has properties but"},
                   [&](StringRef sign) { return StringRef(problem).contains(sign); }))
    problem += "; this bytecode is from a newer MLIR, so print the module as text";
  throw PlacedError(problem.empty() ? name + ": it is no valid MLIR" : problem);
}

/// Locations reach artifacts and exports, which must not show their author's folders.
void dropFolders(mlir::ModuleOp module) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([](mlir::FileLineColRange place) -> mlir::Attribute {
    // This style knows both separators.
    StringRef name =
        llvm::sys::path::filename(place.getFilename(), llvm::sys::path::Style::windows);
    return mlir::FileLineColLoc::get(place.getContext(), name, place.getStartLine(),
                                     place.getStartColumn());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/false, /*replaceLocs=*/true);
}

void checkSize(mlir::Operation *op, int64_t depth, int64_t &count) {
  // The module and the function are two levels.
  check(depth <= deepestNesting + 2, "its regions are nested more than {0} deep", deepestNesting);
  check(++count <= mostNodes, "the model has more than the limit of {0} ops", mostNodes);
  for (mlir::Region &region : op->getRegions())
    for (mlir::Operation &inner : region.getOps())
      checkSize(&inner, depth + 1, count);
}

FuncOp chooseFunction(mlir::ModuleOp module, StringRef wanted) {
  SmallVector<FuncOp> defined;
  for (FuncOp function : module.getOps<FuncOp>())
    if (!function.isExternal())
      defined.push_back(function);
  check(!defined.empty(), "it defines no function");
  auto named = [&](StringRef name) {
    auto *found = llvm::find_if(defined, [&](FuncOp each) { return each.getName() == name; });
    return found == defined.end() ? FuncOp() : *found;
  };
  auto names = bracketed(llvm::map_range(defined, [](FuncOp each) { return each.getName(); }));
  if (!wanted.empty()) {
    wanted.consume_front("@");
    if (!named(wanted))
      fail<UsageError>("--function: the model has no function '{0}'; it has {1}", wanted, names);
    return named(wanted);
  }
  if (llvm::any_of(defined, [](FuncOp each) { return each.isPublic(); }))
    llvm::erase_if(defined, [](FuncOp each) { return !each.isPublic(); });
  for (FuncOp choice :
       {defined.size() == 1 ? defined[0] : FuncOp(), named("main"), named("forward")})
    if (choice)
      return choice;
  fail("it has the functions {0}; choose one with --function", names);
}

/// Bytecode gives an unregistered op its first property, without the name.
StringRef firstPropertyOf(StringRef op) {
  return llvm::StringSwitch<StringRef>(op)
      .Case("operator", "name")
      .Case("runtime.assert", "message")
      .Case("bind_symbolic_shape", "shape_expressions")
      .Case("global_slot", "sym_name")
      .Cases({"global_slot.get", "global_slot.set"}, "slot")
      .Cases({"global.load", "global.store"}, "global")
      .Case("initialize.global_slots", "slotSymNames")
      .Default("value");
}

/// Makes `op` again under `name`, with its properties as attributes.
void rebuild(mlir::Operation *op, StringRef name, mlir::NamedAttrList attributes) {
  mlir::OperationState state(op->getLoc(), name, op->getOperands(), op->getResultTypes(),
                             attributes.getAttrs());
  for (mlir::Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  op->replaceAllUsesWith(mlir::OpBuilder(op).create(state));
  op->erase();
}

void givePlainForm(mlir::Operation *op) {
  if (op->isRegistered())
    return;
  mlir::NamedAttrList attributes(op->getAttrs());
  mlir::Attribute properties = op->getPropertiesAsAttribute();
  if (auto dictionary = dyn_cast_or_null<mlir::DictionaryAttr>(properties))
    for (mlir::NamedAttribute property : dictionary)
      attributes.set(property.getName(), property.getValue());
  else if (properties)
    attributes.set(firstPropertyOf(op->getName().stripDialect()), properties);

  std::string name = op->getName().getStringRef().str();
  if (auto inner = dyn_cast_or_null<mlir::StringAttr>(attributes.get("name"));
      name == operatorOp && inner && !inner.getValue().starts_with(onnxOpPrefix)) {
    StringRef spelled = inner.getValue();
    spelled.consume_front("torch.");
    spelled.consume_back(".default");
    name = ("torch." + spelled).str();
    attributes.set(operatorNameAttribute, attributes.erase("name"));
  }
  if (properties || name != op->getName().getStringRef())
    rebuild(op, name, attributes);
}

/// Such as `aten.mm at model.py:12`.
std::string titleOf(mlir::Operation *op) {
  mlir::OperationName kind = op->getName();
  bool isPlain = llvm::is_contained({"torch", "func", "builtin"}, kind.getDialectNamespace());
  std::string title = (isPlain ? kind.stripDialect() : kind.getStringRef()).str();
  if (auto name = op->getAttrOfType<mlir::StringAttr>("sym_name"); name && !isPlain)
    title += tenon::format(" '{0}'", name.getValue());
  if (auto name = op->getAttrOfType<mlir::StringAttr>("name"); name && title == "operator")
    title = name.str();
  if (auto name = op->getLoc()->findInstanceOf<mlir::NameLoc>())
    title += tenon::format(" '{0}'", name.getName().getValue());
  std::string place = placeOf(op->getLoc());
  return place.empty() ? title : title + " at " + place;
}

void checkStructure(mlir::Operation *op) {
  StringRef name = op->getName().stripDialect();
  for (mlir::Region &region : op->getRegions()) {
    if (isa<mlir::ModuleOp>(op) || (isa<FuncOp>(op) && region.empty()))
      continue;
    // MLIR takes any op that it does not know for a terminator.
    check(region.hasOneBlock() && !region.front().empty() &&
              region.front().back().getNumResults() == 0,
          "each of its regions must be one block, with a terminator");
    check(!isa<FuncOp>(op) || isa<mlir::func::ReturnOp>(region.front().back()),
          "its terminator must be 'return'");
  }
  check(name != "operator" || op->getAttrOfType<mlir::StringAttr>("name"), "it has no name");
}

/// TorchScript's arguments have bare types, and a file says what they hold in an attribute.
void applyTypeBounds(FuncOp function) {
  for (mlir::BlockArgument argument : function.getArguments()) {
    auto bound =
        function.getArgAttrOfType<mlir::TypeAttr>(argument.getArgNumber(), "torch.type_bound");
    if (std::optional<Declaration> declared =
            bound ? declarationOf(bound.getValue()) : std::nullopt)
      argument.setType(isa<MutableTensorType>(argument.getType())
                           ? MutableTensorType::get(function.getContext(), *declared)
                           : bound.getValue());
  }
  function.setType(mlir::FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(), function.getResultTypes()));
}

/// Names each dim of an input that `bind_symbolic_shape` says is just one symbol.
void nameDims(FuncOp function) {
  DenseMap<mlir::Value, SmallVector<mlir::Operation *, 1>> bindings;
  for (mlir::Operation &op : function.front())
    if (mlir::Value argument = argumentBoundBy(&op))
      bindings[argument].push_back(&op);
  mlir::Builder builder(function.getContext());
  for (mlir::BlockArgument argument : function.getArguments()) {
    std::optional<Declaration> declared = declarationOf(argument.getType());
    if (!declared || !declared->sizes)
      continue;
    SmallVector<StringRef> names(declared->sizes->size());
    unsigned position = argument.getArgNumber();
    if (auto given = function.getArgAttrOfType<mlir::ArrayAttr>(position, dimNamesAttribute))
      for (auto [name, entry] : llvm::zip(names, given))
        if (auto text = dyn_cast<mlir::StringAttr>(entry))
          name = text;
    for (mlir::Operation *user : bindings[argument]) {
      auto map = user->getAttrOfType<mlir::AffineMapAttr>("shape_expressions");
      if (!map)
        continue;
      for (auto [name, expression] : llvm::zip(names, map.getValue().getResults())) {
        auto symbol = dyn_cast<mlir::AffineSymbolExpr>(expression);
        if (!name.empty() || !symbol || symbol.getPosition() + 1 >= user->getNumOperands())
          continue;
        if (mlir::Operation *source = user->getOperand(symbol.getPosition() + 1).getDefiningOp())
          if (auto text = source->getAttrOfType<mlir::StringAttr>("symbol_name"))
            name = text;
      }
    }
    function.setArgAttr(position, dimNamesAttribute, builder.getStrArrayAttr(names));
  }
}

} // namespace

Source readModule(const MappedFile &file, StringRef path, const ReadOptions &options,
                  mlir::MLIRContext &context) {
  context.loadDialect<mlir::func::FuncDialect>();
  auto *dialect = context.getOrLoadDialect<TorchDialect>();
  acceptTurbineDialects(context);
  StringRef name = options.displayName.empty() ? path : StringRef(options.displayName);
  CrashExcuse excuse(
      tenon::format("{0}: it is damaged, or nested too deeply for MLIR's reader", name));
  Source source{.format = Format::Torch, .keptOps = options.keptOps};
  std::optional<Text> text;
  if (file.bytes.starts_with("ML\xefR")) {
    dialect->prepareForBytecode();
    iree::prepareForBytecode(context);
    source.module = parse(bytecodeBuffer(file, name), context);
  } else {
    text.emplace(file);
    source.module = parse(llvm::MemoryBuffer::getMemBuffer(text->code, name), context);
  }

  int64_t count = 0;
  checkSize(*source.module, 0, count);
  dropFolders(*source.module);

  const llvm::StringMap<StringRef> noResources;
  WeightLoader loader(source, path, options, text ? text->resources : noResources);
  for (mlir::Operation *op : opsOf(*source.module))
    givePlainForm(op);
  flattenObjectGraph(*source.module);
  convertTurbineOps(*source.module, loader, titleOf);
  for (mlir::Operation *op : opsOf(*source.module)) {
    std::string title = titleOf(op);
    if (!isa<mlir::ModuleOp, FuncOp>(op))
      op->setLoc(mlir::NameLoc::get(mlir::StringAttr::get(&context, title), op->getLoc()));
    try {
      checkStructure(op);
      for (mlir::NamedAttribute attribute : op->getAttrDictionary())
        if (auto elements = dyn_cast<mlir::ElementsAttr>(attribute.getValue())) {
          op->setAttr(attribute.getName(), loader.load(elements));
          if (mlir::StringAttr weightName = loader.nameOf(elements))
            op->setAttr(weightNameAttribute, weightName);
        }
    } catch (const Error &error) {
      fail<PlacedError>("{0}: {1}", title, error.what());
    }
  }

  FuncOp function = chooseFunction(*source.module, options.function);
  if (mlir::Operation *first = &source.module->getBody()->front(); first != function)
    function->moveBefore(first);
  applyTypeBounds(function);
  nameDims(function);
  return source;
}

} // namespace tenon::torch
