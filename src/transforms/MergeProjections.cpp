#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {
namespace {

/// A product with stored weights, and the stored bias that is added to it, if any.
struct Projection {
  MatmulOp product;
  mlir::Operation *weights;
  mlir::Operation *bias = nullptr;
  /// The product or the addition.
  mlir::Operation *last;

  Dim columns() { return shapeOf(product).back(); }
};

/// The constant that `value` repeats for each row.
mlir::Operation *storedRowOf(mlir::Value value) {
  auto repeated = value.getDefiningOp<BroadcastOp>();
  if (!repeated)
    return nullptr;
  ArrayRef<Dim> shape = shapeOf(repeated.getInput());
  bool isRow =
      !shape.empty() && shape.back() == shapeOf(value).back() && product(shape) == shape.back();
  return isRow ? storedConstantOf(repeated.getInput()) : nullptr;
}

/// Only views may follow: any other op would no longer fuse with the product.
std::optional<Projection> projectionOf(MatmulOp op) {
  Projection projection{op, storedConstantOf(op.getRight()), nullptr, op};
  if (!projection.weights || shapeOf(op.getRight()).size() != 2 || !isFloat(dtypeOf(op)))
    return std::nullopt;
  if (auto sum = op->hasOneUse() ? dyn_cast<MapOp>(*op->user_begin()) : MapOp();
      sum && sum.getFunction() == Function::Add) {
    projection.bias = storedRowOf(sum.getOperand(sum.getOperand(0) == op ? 1 : 0));
    projection.last = projection.bias ? sum : projection.last;
  }
  auto splitsHeads = [](mlir::Operation *user) {
    return isa<ReshapeOp>(user) && llvm::all_of(user->getUsers(), llvm::IsaPred<TransposeOp>);
  };
  return llvm::all_of(projection.last->getUsers(), splitsHeads) ? std::optional(projection)
                                                                : std::nullopt;
}

void merge(Builder &builder, llvm::MutableArrayRef<Projection> parts) {
  MatmulOp first = parts.front().product;
  builder.moveBefore(first);
  builder.setLocation(builder.ops().getFusedLoc(
      llvm::map_to_vector(parts, [](Projection &part) { return part.product.getLoc(); })));
  // The constants of the later products may be defined after the first.
  auto copy = [&](mlir::Operation *constant, ArrayRef<Dim> shape) {
    return reshape(tensorOf(builder.ops().clone(*constant)->getResult(0)), shape);
  };
  Tensors weights, biases;
  for (Projection &part : parts) {
    weights.push_back(copy(part.weights, shapeOf(part.product.getRight())));
    biases.push_back(part.bias ? copy(part.bias, part.columns())
                               : full(part.columns(), 0, dtypeOf(first)));
  }
  Tensor merged = matmul(tensorOf(first.getLeft()), concat(weights, 1));
  if (llvm::any_of(parts, std::mem_fn(&Projection::bias)))
    merged = merged + concat(biases, 0);

  Dim start = 0;
  for (Projection &part : parts) {
    mlir::Value result = part.last->getResult(0);
    result.replaceAllUsesWith(
        valueOf(builder.refine(slice(merged, -1, start, part.columns()), shapeOf(result))));
    start = start + part.columns();
  }
}

} // namespace

void mergeProjections(mlir::func::FuncOp function) {
  llvm::MapVector<std::pair<mlir::Value, mlir::Block *>, SmallVector<Projection>> byInput;
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto product = dyn_cast<MatmulOp>(op))
      if (std::optional<Projection> projection = projectionOf(product))
        byInput[{product.getLeft(), op->getBlock()}].push_back(*projection);

  Builder builder(function, evaluateOp);
  for (auto &[input, parts] : byInput)
    if (parts.size() > 1)
      merge(builder, parts);
  removeDeadOps(function);
}

} // namespace tenon
