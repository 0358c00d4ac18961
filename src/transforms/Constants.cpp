#include "transforms/Constants.h"

namespace tenon {
namespace {

/// Unpacking codes takes a few dozen ops, and several weights may be side by side.
constexpr int mostOps = 256;

bool isNested(mlir::Operation *op) { return has<traits::ControlFlow>(op->getParentOp()); }

bool isReachable(mlir::Operation *op) {
  return !isNested(op) || (llvm::none_of(op->getBlock()->getOps<RequireOp>(), alwaysFails) &&
                           isReachable(op->getParentOp()));
}

/// Counts the `ops` on the way. No value may have over twice `limit` elements.
bool isMadeOfConstants(mlir::Value value, int64_t limit, int &ops) {
  mlir::Operation *op = value.getDefiningOp();
  std::optional<Sizes> sizes = op ? typeOf(value).getSizes() : std::nullopt;
  if (!sizes || ++ops > mostOps || countOf(*sizes) / 2 > limit)
    return false;
  if (has<traits::StoredConstant>(op))
    return true;
  return (isa<MapOp, IotaOp, QuantizeOp, DequantizeOp>(op) || has<traits::MovesData>(op)) &&
         tokensIn(op->getOperands()).empty() && hasConstantDims(op) &&
         !(canFail(op) && isNested(op)) && llvm::all_of(op->getOperands(), [&](mlir::Value x) {
           return isMadeOfConstants(x, limit, ops);
         });
}

} // namespace

bool hasConstantDims(mlir::Operation *op) {
  bool all = true;
  mapDims(op, [&](Dim dim) {
    all &= dim.constant().has_value();
    return dim;
  });
  return all;
}

bool alwaysFails(RequireOp op) {
  Condition condition = op.getCondition();
  std::optional<int64_t> left = condition.left.constant();
  std::optional<int64_t> right = condition.right.constant();
  return left && right && !condition.holdsFor(*left, *right);
}

bool canFail(mlir::Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return isa<GatherOp>(op) ||
         (map && !isFloat(dtypeOf(map)) &&
          (map.getFunction() == Function::Div || map.getFunction() == Function::Rem));
}

bool isConstantTensor(mlir::Value value, int64_t limit) {
  int ops = 0;
  return isMadeOfConstants(value, limit, ops) && product(shapeOf(value)) != 0 &&
         isReachable(value.getDefiningOp());
}

bool isConstantMatrix(mlir::Value value) {
  std::optional<Sizes> sizes = typeOf(value).getSizes();
  return sizes && sizes->size() == 2 && isConstantTensor(value, countOf(*sizes));
}

} // namespace tenon
