#include "debug/Refine.h"

#include "debug/Graph.h"
#include "frontend/importer/SourceNode.h"

namespace tenon::debug {
namespace {

/// A longer constant is data, which may be smaller as the ops that make it.
constexpr int64_t mostFoldedElements = 64;

/// The torch dialect ties the types around its regions, calls and slots to those inside.
bool fixesTypes(mlir::Operation *op) {
  bool isYield = op == &op->getBlock()->back() && !isa<mlir::func::ReturnOp>(op) &&
                 !isOnnxNode(op->getParentOp());
  return isYield || (op->getNumRegions() > 0 && !isOnnxNode(op)) || refersToSymbol(op);
}

void declareInferred(mlir::Value tensor, const Inferred &inferred) {
  mlir::Operation *maker = tensor.getDefiningOp();
  if (isTensor(tensor) && inferred.dtype && !(maker && fixesTypes(maker)) &&
      llvm::none_of(tensor.getUsers(), fixesTypes))
    declare(tensor, declarationOf(inferred));
}

/// Returns whether `value` was a constant in all but name.
bool fold(Source &source, mlir::Value value, const Inferred &inferred, StringRef name) {
  if (isa<torch::ValueTensorType>(value.getType()) && inferred.constant &&
      inferred.constant->count() <= mostFoldedElements) {
    replaceWithConstant(source, value, *inferred.constant, name);
    return true;
  }
  if (value.getType() != torch::typeSpelled(value.getContext(), "int") ||
      inferred.elements.size() != 1 || !inferred.elements[0].constant())
    return false;
  mlir::OpBuilder builder(value.getDefiningOp());
  mlir::OperationState state(value.getLoc(), "torch.constant.int");
  state.addAttribute("value", builder.getI64IntegerAttr(inferred.elements[0].offset()));
  state.addTypes(value.getType());
  value.replaceAllUsesWith(builder.create(state)->getResult(0));
  return true;
}

} // namespace

NamedDeclaration declarationOf(const Inferred &inferred) {
  NamedDeclaration declared{{inferred.dtype ? static_cast<int64_t>(*inferred.dtype) : 0}};
  Sizes &sizes = declared.sizes.emplace();
  for (Dim dim : inferred.shape) {
    sizes.push_back(dim.constant().value_or(-1));
    declared.dimNames.push_back(dim.constant()   ? ""
                                : dim.isSymbol() ? dim.name().str()
                                                 : dim.str());
  }
  return declared;
}

Agreement compare(const torch::Declaration &declared, const torch::Declaration &inferred) {
  if (declared == torch::Declaration() || declared == inferred)
    return Agreement::Fits;
  auto admits = [](int64_t written, int64_t size) { return written < 0 || written == size; };
  bool isAdmitted = (declared.element == 0 || declared.element == inferred.element) &&
                    (!declared.sizes || llvm::equal(*declared.sizes, *inferred.sizes, admits));
  return isAdmitted ? Agreement::IsVaguer : Agreement::Contradicts;
}

void refine(Source &source, const ImportOptions &options, Reporter &reporter) {
  Inferences inferences;
  importSource(source, options, reporter, &inferences);
  mlir::func::FuncOp function = modelOf(source);
  ValueNames names(function);
  for (const auto &[value, inferred] : inferences)
    declareInferred(value, inferred);

  // A node that was unused from the start is not ours to remove.
  DenseSet<mlir::Operation *> spare;
  for (mlir::Operation *node : nodesOf(source)) {
    if (node->getNumOperands() == 0 || hasEffect(node))
      continue;
    for (mlir::Value result : node->getResults())
      if (auto entry = inferences.find(result); entry != inferences.end())
        if (!result.use_empty() && fold(source, result, entry->second, names.of(result)))
          spare.insert(node);
  }
  for (mlir::Operation *node : llvm::reverse(nodesOf(source))) {
    if (!spare.contains(node) || !node->use_empty() || hasEffect(node))
      continue;
    for (mlir::Value read : readsOf(node))
      spare.insert(read.getDefiningOp());
    node->erase();
  }
  updateSignature(function);
}

} // namespace tenon::debug
