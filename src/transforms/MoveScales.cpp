#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// Such factors are far from the ends of the range of f32.
bool isModerate(std::optional<double> factor) {
  return factor && std::abs(*factor) >= 0x1p-12 && std::abs(*factor) <= 0x1p12;
}

/// If `value` is a view of a scaled tensor that nothing else reads, takes the factor out of it.
double takeFactor(mlir::Value value) {
  while (value.hasOneUse() && has<traits::View>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto scaled = value.getDefiningOp<MapOp>();
  if (!scaled || !value.hasOneUse() || scaled.getFunction() != Function::Mul)
    return 1;
  for (int side : {1, 0})
    if (std::optional<double> factor = tensorOf(scaled.getOperand(side)).uniformValue();
        isModerate(factor)) {
      value.replaceAllUsesWith(scaled.getOperand(1 - side));
      return *factor;
    }
  return 1;
}

/// Whether the largest element of a row is taken within a few pointwise ops and views.
bool leadsToSoftmax(mlir::Operation *op, int steps = 8) {
  return steps > 0 && llvm::any_of(op->getUsers(), [&](mlir::Operation *user) {
           if (auto reduction = dyn_cast<ReduceOp>(user))
             return reduction.getFunction() == Function::Max;
           return (isa<MapOp, BroadcastOp>(user) || has<traits::Aliases>(user)) &&
                  leadsToSoftmax(user, steps - 1);
         });
}

/// Attention scales its queries and keys, which would each take a kernel and a copy. Scores are
/// nowhere near overflow; any other product might have been scaled to avoid it.
void moveBehind(Builder &builder, MatmulOp op) {
  if (!leadsToSoftmax(op))
    return;
  double factor = takeFactor(op.getLeft()) * takeFactor(op.getRight());
  if (factor != 1)
    builder.replace(op, tensorOf(builder.ops().clone(*op)->getResult(0)) * factor);
}

/// GELU divides by the root of 2. The other rounding is lost in the error of the function.
void invertDivisor(Builder &builder, MapOp op) {
  auto division = op.getOperand(0).getDefiningOp<MapOp>();
  if (!division || division.getFunction() != Function::Div)
    return;
  if (std::optional<double> divisor = tensorOf(division.getOperand(1)).uniformValue();
      isModerate(divisor))
    builder.replace(op, op.buildOn(tensorOf(division.getOperand(0)) * (1 / *divisor)));
}

} // namespace

void moveScales(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (!isa<MatmulOp, MapOp>(op) || dtypeOf(op->getResult(0)) != DType::F32)
      continue;
    builder.moveBefore(op);
    if (auto product = dyn_cast<MatmulOp>(op))
      moveBehind(builder, product);
    else if (auto map = cast<MapOp>(op); map.getFunction() == Function::Erf)
      invertDivisor(builder, map);
  }
  removeDeadOps(function);
}

} // namespace tenon
