#include "debug/Cut.h"

#include "debug/Graph.h"
#include "debug/Resize.h"
#include "support/Error.h"

namespace tenon::debug {
namespace {

using mlir::func::FuncOp;

/// A later write must not change what the caller sees of an inner value.
mlir::Value snapshotOf(mlir::Value tensor) {
  mlir::OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  auto type = torch::ValueTensorType::get(tensor.getContext(), *declarationOf(tensor));
  return builder.create({tensor.getLoc(), "torch.copy.to_vtensor", tensor, type, {}})->getResult(0);
}

/// Other functions and global slots go once nothing refers to any of them.
void dropUnusedSymbols(FuncOp function) {
  auto uses = function.walk([](mlir::Operation *op) {
    return refersToSymbol(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  while (!uses.wasInterrupted() && function->getNextNode())
    function->getNextNode()->erase();
}

class Cutter {
public:
  explicit Cutter(Source &part) : part(part), function(modelOf(part)), names(function) {}

  void apply(const Cut &cut) {
    SmallVector<mlir::Operation *> nodes = nodesOf(part);
    unsigned oldInputs = function.getNumArguments();
    shrinkSizes(part, cut.sizes);
    for (const auto &[name, type] : cut.types)
      declare(named(name), type);
    setOutputs(cut.outputs);
    for (const auto &[name, array] : cut.constants)
      replaceWithConstant(part, named(name), array, name);
    for (const std::string &name : cut.inputs)
      addInput(name);

    DenseSet<int64_t> kept(cut.nodes.begin(), cut.nodes.end());
    for (int64_t position : llvm::reverse(llvm::seq(std::ssize(nodes))))
      if (!kept.contains(position)) {
        checkUnused(nodes[position]->getResults());
        nodes[position]->erase();
      }
    checkUnused(function.getArguments().take_front(oldInputs));
    llvm::BitVector replaced(function.getNumArguments());
    (void)function.eraseArguments(replaced.set(0, oldInputs));
    updateSignature(function);
    dropUnusedSymbols(function);
    part.module.get()->removeAttr("tenon.call");
  }

private:
  mlir::Value named(StringRef name) const {
    mlir::Value value = names.find(name);
    check(value != nullptr, "the model has no value '{0}'", name);
    return value;
  }

  void checkUnused(mlir::ValueRange values) const {
    for (mlir::Value value : values)
      check(value.use_empty(), "the part needs '{0}', which it neither takes nor makes",
            names.of(value));
  }

  mlir::DictionaryAttr label(StringRef name, mlir::NamedAttrList attributes = {}) const {
    attributes.set(torch::valueNameAttribute, mlir::StringAttr::get(context, name));
    return attributes.getDictionary(context);
  }

  void setOutputs(ArrayRef<std::string> outputs) {
    mlir::Operation &end = function.front().back();
    end.setOperands(llvm::map_to_vector(outputs, [&](const std::string &name) {
      mlir::Value value = named(name);
      bool isInner = !llvm::is_contained(end.getOperands(), value);
      return isInner && isa<torch::MutableTensorType>(value.getType()) ? snapshotOf(value) : value;
    }));
    function.removeResAttrsAttr();
    updateSignature(function);
    for (auto [position, name] : llvm::enumerate(outputs))
      function.setResultAttrs(position, label(name));
  }

  void addInput(StringRef name) {
    mlir::Value value = named(name);
    unsigned position = function.getNumArguments();
    mlir::NamedAttrList attributes;
    if (std::optional<NamedDeclaration> declared = declarationOf(value))
      attributes.set(torch::dimNamesAttribute,
                     mlir::Builder(context).getStrArrayAttr(
                         llvm::to_vector_of<StringRef>(declared->dimNames)));
    (void)function.insertArgument(position, value.getType(), label(name, attributes),
                                  value.getLoc());
    value.replaceAllUsesWith(function.getArgument(position));
  }

  Source &part;
  FuncOp function;
  mlir::MLIRContext *context = function.getContext();
  ValueNames names;
};

} // namespace

Source cutOut(const Source &source, const Cut &cut) {
  Source part{source.module.get().clone(), source.weights, source.format};
  Cutter(part).apply(cut);
  return part;
}

} // namespace tenon::debug
