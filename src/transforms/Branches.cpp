#include "transforms/Branches.h"

#include "core/builder/Builder.h"

namespace tenon {

mlir::OpResult addBranchResult(mlir::Operation *op, mlir::Type type,
                               std::array<mlir::Value, 2> values) {
  auto number = static_cast<unsigned>(tensorsIn(op->getResults()).size());
  SmallVector<mlir::Type> types(op->getResultTypes());
  types.insert(types.begin() + number, type);
  mlir::OperationState parts(op->getLoc(), op->getName(), op->getOperands(), types, op->getAttrs());
  for (auto [branch, value] : llvm::zip_equal(op->getRegions(), values)) {
    mlir::Operation *end = branch.front().getTerminator();
    end->insertOperands(end->getNumOperands(), value);
    parts.addRegion()->takeBody(branch);
  }
  mlir::Operation *wider = mlir::OpBuilder(op).create(parts);
  for (auto [position, old] : llvm::enumerate(op->getResults()))
    old.replaceAllUsesWith(wider->getResult(position < number ? position : position + 1));
  op->erase();
  for (mlir::Value token : tokensIn(wider->getResults()))
    Builder::current().define(token);
  return wider->getResult(number);
}

} // namespace tenon
