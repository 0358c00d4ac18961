#include "formats/torch/ObjectGraph.h"

#include "formats/torch/Dialect.h"
#include "support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

namespace tenon::torch {
namespace {

using mlir::func::FuncOp;

bool is(mlir::Operation *op, StringRef name) { return op->getName().stripDialect() == name; }

void checkConvertible(bool holds) {
  check(holds,
        "it is the object graph of a TorchScript module, in a form that cannot be converted; "
        "export the model with torch.export or torch_mlir.fx.export_and_import");
}

template <typename Attribute> Attribute attributeOf(mlir::Operation *op, StringRef name) {
  auto attribute = op->getAttrOfType<Attribute>(name);
  checkConvertible(attribute != nullptr);
  return attribute;
}

StringRef nameOf(mlir::Operation *op) { return attributeOf<mlir::StringAttr>(op, "name"); }

SmallVector<mlir::Operation *> membersOf(mlir::Operation *op, StringRef kind) {
  SmallVector<mlir::Operation *> members;
  for (mlir::Region &region : op->getRegions())
    for (mlir::Operation &member : region.getOps())
      if (is(&member, kind))
        members.push_back(&member);
  return members;
}

class Flattener {
public:
  explicit Flattener(mlir::ModuleOp module) : module(module), builder(module.getContext()) {
    for (mlir::Operation *type : membersOf(module, "class_type")) {
      StringRef name = attributeOf<mlir::StringAttr>(type, "sym_name");
      Methods &methods = classes[tenon::format("nn.Module<\"{0}\">", name)];
      for (mlir::Operation *method : membersOf(type, "method")) {
        auto function = module.lookupSymbol<FuncOp>(
            attributeOf<mlir::FlatSymbolRefAttr>(method, "function").getValue());
        checkConvertible(function && !function.isExternal() && function.getNumArguments() > 0);
        methods[nameOf(method)] = function;
      }
      checkConvertible(type->use_empty());
      type->erase();
    }
  }

  void callFunctions() {
    for (mlir::Operation *op : opsOf(module)) {
      FuncOp callee;
      mlir::ValueRange operands = op->getOperands();
      if (is(op, "prim.CallMethod")) {
        checkConvertible(!operands.empty());
        callee = methodsOf(operands.front()).lookup(nameOf(op));
      } else if (auto call = dyn_cast<mlir::func::CallIndirectOp>(op)) {
        if (auto constant = call.getCallee().getDefiningOp<mlir::func::ConstantOp>())
          callee = module.lookupSymbol<FuncOp>(constant.getValue());
        operands = call.getArgOperands();
      } else {
        continue;
      }
      checkConvertible(callee && callee.getNumResults() == op->getNumResults());
      builder.setInsertionPoint(op);
      op->replaceAllUsesWith(mlir::func::CallOp::create(builder, op->getLoc(), callee, operands));
      op->erase();
    }
    module.walk([](mlir::func::ConstantOp constant) {
      if (constant.use_empty())
        constant.erase();
    });
  }

  void addEntries(mlir::Value root) {
    for (auto [name, method] : methodsOf(root)) {
      if (module.lookupSymbol(name))
        continue;
      builder.setInsertionPointToEnd(module.getBody());
      auto entry = cast<FuncOp>(builder.clone(*method));
      entry.setName(name);
      entry.setPublic();
      builder.setInsertionPointToStart(&entry.front());
      replaceByPath(entry.getArgument(0), "");
      checkConvertible(succeeded(entry.eraseArgument(0)));
    }
  }

  /// Moves all that makes the objects into the slots' initializer.
  void makeSlots(ArrayRef<mlir::Operation *> objects) {
    mlir::OperationState initializer(module.getLoc(), "torch.global_slot.module_initializer");
    mlir::Block &body = initializer.addRegion()->emplaceBlock();
    for (mlir::Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (op.getNumResults() > 0)
        op.moveBefore(&body, body.end());

    mlir::OperationState last(module.getLoc(), "torch.initialize.global_slots");
    SmallVector<mlir::Attribute> names;
    DenseMap<mlir::Value, std::string> paths{{objects.back()->getResult(0), ""}};
    // An object comes after its parts. One that only a list holds gets a number for its path.
    for (auto [number, object] : llvm::enumerate(llvm::reverse(objects))) {
      std::string path =
          paths.try_emplace(object->getResult(0), tenon::format("#{0}.", number)).first->second;
      for (mlir::Operation *slot : membersOf(object, "slot")) {
        checkConvertible(slot->getNumOperands() == 1 &&
                         slot->getOperand(0).getParentBlock() == &body);
        std::string name = path + nameOf(slot).str();
        paths.try_emplace(slot->getOperand(0), name + ".");
        names.push_back(mlir::FlatSymbolRefAttr::get(module.getContext(), name));
        last.addOperands(slot->getOperand(0));
      }
    }
    last.addAttribute("slotSymNames", builder.getArrayAttr(names));
    builder.setInsertionPointToEnd(&body);
    builder.create(last);
    for (mlir::Operation *object : objects) {
      builder.setInsertionPoint(object);
      replaceByPath(object->getResult(0), paths[object->getResult(0)]);
      object->erase();
    }
    builder.setInsertionPointToEnd(module.getBody());
    builder.create(initializer);
  }

private:
  using Methods = llvm::MapVector<StringRef, FuncOp>;

  const Methods &methodsOf(mlir::Value object) {
    auto type = dyn_cast<SpelledType>(object.getType());
    checkConvertible(type && classes.contains(type.getSpelling()));
    return classes[type.getSpelling()];
  }

  void replaceByPath(mlir::Value object, StringRef path) {
    mlir::OperationState state(object.getLoc(), "torch.constant.str");
    state.addAttribute("value", builder.getStringAttr(path));
    state.addTypes(object.getType());
    object.replaceAllUsesWith(builder.create(state)->getResult(0));
  }

  mlir::ModuleOp module;
  mlir::OpBuilder builder;
  /// By the spelling of their objects' type.
  llvm::StringMap<Methods> classes;
};

} // namespace

void flattenObjectGraph(mlir::ModuleOp module) {
  SmallVector<mlir::Operation *> objects = membersOf(module, "nn_module");
  if (objects.empty())
    return;
  for (mlir::Operation *object : objects)
    checkConvertible(object->getNumResults() == 1);
  Flattener flattener(module);
  flattener.callFunctions();
  flattener.addEntries(objects.back()->getResult(0));
  flattener.makeSlots(objects);
}

} // namespace tenon::torch
