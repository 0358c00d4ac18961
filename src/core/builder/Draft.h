#pragma once

#include "core/builder/Builder.h"

namespace tenon {

/// An op whose regions are being built. Its results are known only after them. If it is not
/// finished, as when a rule throws, it leaves nothing behind.
class Draft {
public:
  Draft(StringRef name, ArrayRef<Tensor> operands, mlir::TypeRange results,
        ArrayRef<mlir::NamedAttribute> attributes = {}, int regions = 1)
      : builder(Builder::current()),
        op(builder.insert(name, valuesOf(operands), results, attributes, regions)) {}
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;
  ~Draft() { op->erase(); }

  mlir::Block *block(int region = 0) { return &op->getRegion(region).front(); }
  Tensor addTensor(mlir::Type type) { return tensorOf(block()->addArgument(type, op->getLoc())); }
  Dim addSymbol(Dim symbol) {
    return builder.define(
        block()->addArgument(SymbolType::get(op->getContext(), symbol), op->getLoc()));
  }
  Dims addIndices(size_t count, StringRef prefix) {
    Dims indices;
    while (indices.size() < count)
      indices.push_back(addSymbol(Dim::fresh(prefix)));
    return builder.facts().simplify(indices);
  }

  /// Ends the block that the builder is in.
  void yield(ArrayRef<Tensor> values) {
    builder.insert(YieldOp::getOperationName(), valuesOf(values), {});
  }

  /// Returns the tensors among the results.
  Tensors finish(mlir::TypeRange results) {
    mlir::Operation *finished =
        builder.insert(op->getName().getStringRef(), tensorsIn(op->getOperands()), results,
                       op->getAttrDictionary().getValue(), static_cast<int>(op->getNumRegions()));
    for (auto [from, to] : llvm::zip_equal(op->getRegions(), finished->getRegions()))
      to.takeBody(from);
    for (mlir::Value token : tokensIn(finished->getResults()))
      builder.define(token);
    return tensorsOf(finished->getResults());
  }

private:
  Builder &builder;
  mlir::Operation *op;
};

} // namespace tenon
