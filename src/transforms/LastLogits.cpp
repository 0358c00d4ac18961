#include "transforms/LastLogits.h"

#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/State.h"

namespace tenon {
namespace {

/// Moves the choice of the last position up through the ops that treat each position alike.
class LastPosition {
public:
  /// `value` holds the elements of `[rows..., length, columns]`, under any grouping of the rows and
  /// the length. The result has the shape `[rows..., 1, columns]`.
  LastPosition(ArrayRef<Dim> rows, Dim length) : rows(rows), length(length) {}

  Tensor of(mlir::Value value) {
    if (Tensor known = done.lookup(value))
      return known;
    Tensor last = build(value);
    return done[value] = last;
  }

private:
  Tensor build(mlir::Value value) {
    mlir::Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<ReshapeOp, RefineOp>(op) && hasSameRows(op->getOperand(0), value))
      return of(op->getOperand(0));
    if (auto pointwise = dyn_cast_or_null<MapOp>(op))
      return pointwise.buildOn(
          llvm::map_to_vector(pointwise.getInputs(), [&](mlir::Value x) { return of(x); }));
    if (auto product = dyn_cast_or_null<MatmulOp>(op);
        product && shapeOf(product.getRight()).size() == 2)
      return matmul(cut(product.getLeft()), tensorOf(product.getRight()));
    return cut(value);
  }

  static bool hasSameRows(mlir::Value a, mlir::Value b) {
    return !shapeOf(a).empty() && proves(eq(shapeOf(a).back(), shapeOf(b).back()));
  }

  Tensor cut(mlir::Value value) const {
    Dims shape(rows);
    shape.append({length, shapeOf(value).back()});
    Dim kept = simplify(min(length, 1));
    return slice(reshape(tensorOf(value), shape), -2, length - kept, kept);
  }

  ArrayRef<Dim> rows;
  Dim length;
  DenseMap<mlir::Value, Tensor> done;
};

} // namespace

void keepLastLogits(mlir::func::FuncOp function) {
  mlir::Operation *end = function.front().getTerminator();
  auto nameOfResult = [&](unsigned position) {
    return function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute).getValue();
  };
  unsigned position = 0;
  for (unsigned other : llvm::seq(end->getNumOperands()))
    if (nameOfResult(other) == "logits")
      position = other;
  if (end->getNumOperands() == 0 || writtenBy(function, position))
    fail<UsageError>("--last-logits: the model has no outputs");
  ArrayRef<Dim> shape = shapeOf(end->getOperand(position));
  if (shape.size() < 2)
    fail<UsageError>("--last-logits: the output '{0}' has the shape {1}, with no axis of positions",
                     nameOfResult(position), bracketed(shape));

  Builder builder(function, evaluateOp);
  builder.moveBefore(end);
  if (mlir::Operation *last = end->getOperand(position).getDefiningOp())
    builder.setLocation(last->getLoc());
  end->setOperand(
      position,
      valueOf(LastPosition(shape.drop_back(2), shape.end()[-2]).of(end->getOperand(position))));
  function.setType(
      builder.ops().getFunctionType(function.getArgumentTypes(), end->getOperandTypes()));
  removeDeadOps(function);
}

} // namespace tenon
