#include "formats/torch/Turbine.h"

#include "formats/ElementType.h"
#include "formats/Values.h"
#include "formats/torch/Reader.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

namespace tenon::torch {
namespace {

using mlir::Operation;
using mlir::Value;

bool is(Operation *op, StringRef name) { return op->getName().getStringRef() == name; }

/// Absent unless `type` is a builtin tensor or number.
std::optional<Declaration> declarationOfBuiltin(mlir::Type type) {
  if (auto tensor = dyn_cast<mlir::RankedTensorType>(type))
    return Declaration{elementOf(tensor.getElementType()),
                       llvm::map_to_vector<4>(tensor.getShape(), [](int64_t size) {
                         return std::max<int64_t>(size, -1);
                       })};
  return type.isIntOrIndexOrFloat() ? std::optional(Declaration{elementOf(type), Sizes()})
                                    : std::nullopt;
}

/// A builtin integer has no sign, so a cast of it to the torch dialect tells which it has.
void takeSignFromCasts(Declaration &declared, Value value) {
  for (Operation *user : value.getUsers())
    if (is(user, "torch_c.from_builtin_tensor") && user->getNumResults() == 1)
      if (std::optional<Declaration> cast = declarationOf(user->getResult(0).getType()))
        if (StringRef name = nameOfElement(cast->element);
            name.consume_front("u") && ("s" + name).str() == nameOfElement(declared.element))
          declared.element = cast->element;
}

class Converter {
public:
  Converter(mlir::ModuleOp module, WeightLoader &loader)
      : module(module), loader(loader), builder(module.getContext()) {}

  /// Notes the globals and their uses, and gives builtin values their new types.
  void survey(Operation *op) {
    if (is(op, iree::globalOp)) {
      auto name = op->getAttrOfType<mlir::StringAttr>("sym_name");
      auto type = op->getAttrOfType<mlir::TypeAttr>("type");
      check(name && type && op->getNumResults() == 0, "it must have a name and a type");
      globals[name].op = op;
    } else if (is(op, iree::loadOp) || is(op, iree::storeOp)) {
      auto name = op->getAttrOfType<mlir::FlatSymbolRefAttr>("global");
      check(name != nullptr, "it names no global");
      Global &global = globals[name.getAttr()];
      global.isStored |= is(op, iree::storeOp);
      llvm::append_range(global.loads, op->getResults());
    }
    SmallVector<Value> defined(op->getResults());
    for (mlir::Region &region : op->getRegions())
      llvm::append_range(defined, region.getArguments());
    for (Value value : defined)
      if (std::optional<Declaration> declared = declarationOfBuiltin(value.getType())) {
        takeSignFromCasts(*declared, value);
        value.setType(ValueTensorType::get(op->getContext(), *declared));
        hasNewTypes = true;
      }
  }

  void prepareGlobal(Operation *op) {
    if (!is(op, iree::globalOp))
      return;
    Global &global = globals[op->getAttrOfType<mlir::StringAttr>("sym_name")];
    if (global.loads.empty() && !global.isStored)
      return;
    mlir::Type type = op->getAttrOfType<mlir::TypeAttr>("type").getValue();
    std::optional<Declaration> declared = declarationOfBuiltin(type);
    if (!declared || llvm::is_contained(declared->sizes.value_or(Sizes()), -1))
      fail("only a number or a tensor of static shape can be a global, not {0}", type);
    for (Value load : global.loads)
      takeSignFromCasts(*declared, load);
    mlir::Attribute initial = op->getAttr("initial_value");
    global.initial = loader.loadGlobal(initial, *declared);
    if (std::optional<iree::ParameterName> name = iree::parameterNamedBy(initial))
      global.weightName = builder.getStringAttr(name->key);
    else if (isa_and_nonnull<mlir::ElementsAttr>(initial))
      global.weightName = op->getAttrOfType<mlir::StringAttr>("sym_name");
  }

  void convert(Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    if (dialect == "torch" || dialect == "func" || dialect == "builtin" || is(op, iree::globalOp))
      return;
    current = op;
    builder.setInsertionPoint(op);
    Value result = rewrite(op->getName().getStringRef());
    check(op->getNumResults() == (result ? 1 : 0), "it has {0} results", op->getNumResults());
    if (result)
      op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }

  void finish() {
    if (llvm::any_of(globals, [](const auto &entry) { return entry.second.isStored; }))
      addSlots();
    for (Operation *op : opsOf(module))
      if (is(op, iree::globalOp))
        op->erase();
      else if (auto function = dyn_cast<mlir::func::FuncOp>(op);
               function && hasNewTypes && !function.isExternal())
        updateSignature(function);
  }

private:
  struct Global {
    Operation *op = nullptr;
    SmallVector<Value> loads;
    bool isStored = false;
    WeightAttr initial;
    mlir::StringAttr weightName;
  };

  /// Null for an op without a result.
  Value rewrite(StringRef name) {
    if (name == iree::loadOp || name == iree::storeOp)
      return access(/*isStore=*/name == iree::storeOp);
    if (name == "torch_c.to_builtin_tensor")
      return operand(0);
    if (name == "torch_c.from_builtin_tensor" || name == "arith.sitofp" ||
        name == "arith.index_cast" ||
        (name == "arith.index_castui" && declarationAt(0).element == elementNamed("si64")))
      return as(operand(0), resultType());
    if (name.starts_with("torch_c.to_"))
      return add("prim.NumToTensor.Scalar", operand(0), resultType());
    if (name.starts_with("torch_c.from_"))
      return add(name.ends_with("f64")  ? "aten.Float.Tensor"
                 : name.ends_with("i1") ? "aten.Bool.Tensor"
                                        : "aten.Int.Tensor",
                 operand(0), resultType());
    if (name == "arith.constant")
      return literal(current->getAttr("value"), resultDeclaration());
    if (name == "arith.addi" || name == "arith.addf")
      return add("aten.add.Tensor", {operand(0), operand(1), integer(1)}, resultType());
    if (name == "tensor.dim")
      return add("prim.NumToTensor.Scalar",
                 add("aten.size.int", {operand(0), integerAt(1)}, spelled("int")), resultType());
    if (name == "flow.tensor.reshape")
      return add("aten.reshape", {operand(0), resultSizes()}, resultType());
    if (name == "flow.tensor.splat" || name == "flow.tensor.empty") {
      Value element = name.ends_with("splat")
                          ? operand(0)
                          : literal(nullptr, {resultDeclaration().element, Sizes()});
      return add("aten.expand", {element, resultSizes()}, resultType());
    }
    if (name == "flow.tensor.slice")
      return block(operand(0), [&](int64_t, size_t afterStart) { return integerAt(afterStart); });
    if (name == "flow.tensor.update")
      return update();
    check(name == "flow.tensor.trace",
          "it is not supported; Tenon reads the torch dialect alone, before any lowering");
    return nullptr;
  }

  Value access(bool isStore) {
    auto name = current->getAttrOfType<mlir::FlatSymbolRefAttr>("global");
    const Global &global = globals[name.getAttr()];
    check(global.op && global.initial, "there is no global '{0}'", name.getValue());
    mlir::Type type = global.initial.getTensorType();
    if (!global.isStored)
      return literalOf(global);
    if (!isStore)
      return add("global_slot.get", {}, type,
                 {{"slot", name}, {stateAttribute, builder.getUnitAttr()}});
    return add("global_slot.set", as(operand(0), type), nullptr, {{"slot", name}});
  }

  /// The part of `tensor` at the starts among the operands. `lengthOf` gets each axis, and the
  /// position of the operand that comes a rank after its start.
  Value block(Value tensor, function_ref<Value(int64_t axis, size_t afterStart)> lengthOf) {
    Sizes sizes = declarationAt(0).sizes.value_or(Sizes());
    size_t starts = 1 + llvm::count(sizes, -1);
    for (int64_t axis : llvm::seq(std::ssize(sizes))) {
      Value start = integerAt(starts + axis);
      tensor = add("aten.narrow",
                   {tensor, integer(axis), start, lengthOf(axis, starts + axis + sizes.size())},
                   spelled("vtensor"));
    }
    return tensor;
  }

  Value update() {
    Sizes sizes = declarationAt(0).sizes.value_or(Sizes());
    Value part = operand(1 + llvm::count(sizes, -1) + sizes.size());
    Value copy = add("aten.clone", operand(0), resultType());
    Value place = block(copy, [&](int64_t axis, size_t) {
      return add("aten.size.int", {part, integer(axis)}, spelled("int"));
    });
    add("aten.copy_", {place, part}, spelled("vtensor"));
    return copy;
  }

  void addSlots() {
    current = module;
    builder.setInsertionPointToEnd(module.getBody());
    mlir::OperationState initializer(module.getLoc(), "torch.global_slot.module_initializer");
    initializer.addRegion()->emplaceBlock();
    builder.setInsertionPointToEnd(&builder.create(initializer)->getRegion(0).front());
    SmallVector<Value> values;
    SmallVector<mlir::Attribute> names;
    for (const auto &[name, global] : globals)
      if (global.isStored) {
        values.push_back(literalOf(global));
        names.push_back(mlir::FlatSymbolRefAttr::get(name));
      }
    add("initialize.global_slots", values, nullptr,
        {{"slotSymNames", builder.getArrayAttr(names)}});
  }

  Value add(StringRef name, mlir::ValueRange operands, mlir::Type type,
            ArrayRef<mlir::NamedAttribute> attributes = {}) {
    auto place = mlir::NameLoc::get(current->getName().getIdentifier(), current->getLoc());
    mlir::OperationState state(place, ("torch." + name).str());
    state.addOperands(operands);
    state.addAttributes(attributes);
    if (type)
      state.addTypes(type);
    Operation *op = builder.create(state);
    return type ? op->getResult(0) : nullptr;
  }
  /// A new tensor gets the dtype that it declares.
  Value as(Value value, mlir::Type type) {
    return value.getType() == type ? value : add("aten.clone", value, type);
  }
  Value literal(mlir::Attribute value, const Declaration &declared) {
    return literalOf({.initial = loader.loadGlobal(value, declared)});
  }
  Value literalOf(const Global &global) {
    Value value =
        add("vtensor.literal", {}, global.initial.getTensorType(), {{"value", global.initial}});
    if (global.weightName)
      value.getDefiningOp()->setAttr(weightNameAttribute, global.weightName);
    return value;
  }
  Value integer(int64_t value) {
    return add("constant.int", {}, spelled("int"), {{"value", builder.getI64IntegerAttr(value)}});
  }
  Value integerAt(size_t position) {
    return add("aten.Int.Tensor", operand(position), spelled("int"));
  }
  /// The dynamic ones are the last operands.
  Value resultSizes() {
    Sizes sizes = resultDeclaration().sizes.value_or(Sizes());
    size_t next = size_t{current->getNumOperands()} - llvm::count(sizes, -1);
    SmallVector<Value> items;
    for (int64_t size : sizes)
      items.push_back(size < 0 ? integerAt(next++) : integer(size));
    return add("prim.ListConstruct", items, spelled("list<int>"));
  }

  Value operand(size_t position) const {
    check(position < current->getNumOperands(), "it has too few operands");
    return current->getOperand(position);
  }
  mlir::Type resultType() const {
    check(current->getNumResults() == 1, "it must have one result");
    return current->getResult(0).getType();
  }
  Declaration declarationAt(size_t position) const {
    return declarationOf(operand(position).getType()).value_or(Declaration());
  }
  Declaration resultDeclaration() const {
    return declarationOf(resultType()).value_or(Declaration());
  }
  mlir::Type spelled(StringRef type) const { return typeSpelled(builder.getContext(), type); }

  mlir::ModuleOp module;
  WeightLoader &loader;
  mlir::OpBuilder builder;
  llvm::MapVector<mlir::StringAttr, Global> globals;
  Operation *current = nullptr;
  bool hasNewTypes = false;
};

} // namespace

void convertTurbineOps(mlir::ModuleOp module, WeightLoader &loader,
                       function_ref<std::string(Operation *)> titleOf) {
  Converter converter(module, loader);
  SmallVector<Operation *> ops = opsOf(module);
  for (auto step : {&Converter::survey, &Converter::prepareGlobal, &Converter::convert})
    for (Operation *op : ops) {
      try {
        (converter.*step)(op);
      } catch (const Error &error) {
        fail<PlacedError>("{0}: {1}", titleOf(op), error.what());
      }
    }
  converter.finish();
}

} // namespace tenon::torch
