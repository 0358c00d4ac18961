#include "debug/Graph.h"

#include "support/Error.h"

#include "mlir/Transforms/RegionUtils.h"

namespace tenon::debug {

SmallVector<mlir::Operation *> nodesOf(const Source &source) {
  return llvm::to_vector(llvm::make_pointer_range(llvm::drop_end(modelOf(source).front())));
}

SmallVector<mlir::Value> readsOf(mlir::Operation *node) {
  SmallVector<mlir::Value> reads(node->getOperands());
  llvm::SetVector<mlir::Value> captured;
  mlir::getUsedValuesDefinedAbove(node->getRegions(), captured);
  llvm::append_range(reads, captured);
  return reads;
}

bool hasEffect(mlir::Operation *node) {
  auto search = node->walk([](mlir::Operation *op) {
    // As in `aten.add_.Tensor`.
    StringRef stem = op->getName().stripDialect().split('.').second.split('.').first;
    bool isInPlace = stem.ends_with("_") && !stem.ends_with("__");
    bool isStatement = op->getNumResults() == 0 && op != &op->getBlock()->back();
    return isInPlace || isStatement || isa<mlir::func::CallOp>(op) ? mlir::WalkResult::interrupt()
                                                                   : mlir::WalkResult::advance();
  });
  return search.wasInterrupted();
}

torch::WeightAttr addWeight(Source &source, const Array &array) {
  torch::Declaration declared{static_cast<int64_t>(array.dtype()), Sizes(array.shape())};
  return torch::WeightAttr::get(source.weights.add(array),
                                torch::ValueTensorType::get(source.module->getContext(), declared));
}

void replaceWithConstant(Source &source, mlir::Value tensor, const Array &array, StringRef name) {
  mlir::OpBuilder builder(tensor.getContext());
  builder.setInsertionPoint(tensor.getDefiningOp());
  bool isOnnx = modelOf(source)->hasAttr(torch::opsetAttribute);
  bool isMutable = isa<torch::MutableTensorType>(tensor.getType());
  StringRef literal = isMutable ? "torch.tensor.literal" : "torch.vtensor.literal";
  mlir::OperationState state(tensor.getLoc(), isOnnx ? StringRef(torch::operatorOp) : literal);
  torch::WeightAttr weight = addWeight(source, array);
  if (isOnnx)
    state.addAttribute("name", builder.getStringAttr(torch::onnxOpPrefix + "Constant"));
  state.addAttribute(isOnnx ? (torch::onnxAttributePrefix + "value").str() : "value", weight);
  state.addAttribute(torch::resultNamesAttribute, builder.getStrArrayAttr(name));
  state.addTypes(tensor.getType());
  mlir::Value constant = builder.create(state)->getResult(0);
  declare(constant, {weight.getTensorType().getDeclaration()});
  tensor.replaceAllUsesWith(constant);
}

} // namespace tenon::debug
