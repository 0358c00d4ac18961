#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "core/ir/State.h"
#include "interpreter/Interpreter.h"
#include "transforms/PassContext.h"
#include "transforms/Passes.h"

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
    if (has<traits::Aliases>(op) && hasSameRows(op->getOperand(0), value))
      return of(op->getOperand(0));
    if (auto pointwise = dyn_cast_or_null<MapOp>(op))
      return pointwise.buildOn(
          llvm::map_to_vector(pointwise.getInputs(), [&](mlir::Value x) { return of(x); }));
    if (auto quantize = dyn_cast_or_null<QuantizeOp>(op))
      return quantizeToBytes(of(quantize.getInput()), cut(quantize.getQuantization(), value));
    if (auto dequantize = dyn_cast_or_null<DequantizeOp>(op); dequantize && dequantize.getScale())
      return dequantizeBytes(of(dequantize.getCodes()), cut(dequantize.getQuantization(), value));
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

  /// The quantisation of the last position of `value`.
  Quantization cut(const Quantization &whole, mlir::Value value) const {
    auto last = [&](Tensor parameter) {
      ArrayRef<Dim> shape = shapeOf(value);
      return cut(valueOf(broadcastTo(repeatBlocks(parameter, whole.blocks, shape), shape)));
    };
    return {.scale = last(whole.scale), .zero = last(whole.zero), .bits = whole.bits};
  }

  ArrayRef<Dim> rows;
  Dim length;
  DenseMap<mlir::Value, Tensor> done;
};

StringRef nameOfResult(mlir::func::FuncOp function, unsigned position) {
  return function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute);
}

/// Whether `rows` is the first axis of an input of tokens, `[batch, length]`.
bool isBatch(mlir::func::FuncOp function, Dim rows) {
  return llvm::any_of(tensorsIn(function.getArguments()), [&](mlir::Value input) {
    return shapeOf(input).size() == 2 && !isFloat(dtypeOf(input)) &&
           proves(eq(shapeOf(input).front(), rows));
  });
}

void keepLast(mlir::func::FuncOp function, unsigned position) {
  mlir::Operation *end = function.front().getTerminator();
  ArrayRef<Dim> shape = shapeOf(end->getOperand(position));
  Builder builder(function, evaluateOp);
  builder.moveBefore(end);
  if (shape.size() == 2 && (shape.front() == 1 || isBatch(function, shape.front())))
    return;
  if (shape.size() < 3)
    fail<UsageError>("--last-logits: the output '{0}' has the shape {1}, not [batch, length, "
                     "vocabulary], so its axis of positions is not known",
                     nameOfResult(function, position), bracketed(shape));
  if (mlir::Operation *last = end->getOperand(position).getDefiningOp())
    builder.setLocation(last->getLoc());
  end->setOperand(
      position,
      valueOf(LastPosition(shape.drop_back(2), shape.end()[-2]).of(end->getOperand(position))));
  function.setType(
      builder.ops().getFunctionType(function.getArgumentTypes(), end->getOperandTypes()));
  removeDeadOps(function);
}

} // namespace

void keepLastLogits(ArrayRef<mlir::func::FuncOp> functions, const PassContext &context) {
  if (!context.options.lastLogits)
    return;
  bool isFound = false;
  for (mlir::func::FuncOp function : functions)
    for (unsigned position : llvm::seq(function.getNumResults()))
      if (nameOfResult(function, position) == "logits" && !writtenBy(function, position)) {
        keepLast(function, position);
        isFound = true;
      }
  if (isFound)
    return;
  mlir::func::FuncOp first = functions.front();
  if (functions.size() > 1 || first.getNumResults() == 0 || writtenBy(first, 0))
    fail<UsageError>("--last-logits: the model has no output 'logits'");
  keepLast(first, 0);
}

} // namespace tenon
