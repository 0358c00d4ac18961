/// A stack of weights, `[experts, K, N]`, becomes one matrix `[K, experts * N]`, of which a product
/// selects N columns. The passes that quantise, narrow and pack a matrix then serve stacks too.

#include "core/Groups.h"
#include "core/builder/Builder.h"
#include "dim/Joined.h"
#include "interpreter/Interpreter.h"
#include "transforms/Constants.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// It takes less time to copy a smaller matrix for each row than to sort the rows.
constexpr int64_t smallestGathered = 256;

Tensor transposed(Tensor x) { return moveAxis(x, -1, -2); }

/// An operand of a product, as the op that its matrices come from and what is done to them since.
struct Matrices {
  mlir::Operation *source;
  bool isTransposed = false;
  /// The last to be applied comes first.
  SmallVector<DType, 1> conversions;

  explicit Matrices(mlir::Value operand) : source(operand.getDefiningOp()) {
    while (source && passThrough(source))
      source = source->getOperand(0).getDefiningOp();
  }

  /// Whether `source` reads a constant stack of matrices.
  bool readsStack() const {
    std::optional<Sizes> sizes = typeOf(source->getOperand(0)).getSizes();
    return sizes && sizes->size() == 3 && isConstantTensor(source->getOperand(0), countOf(*sizes));
  }

  /// Builds that stack, as the product sees its matrices, outside the loops that read it.
  Tensor buildStack() const {
    Builder::current().moveBefore(source->getOperand(0).getDefiningOp()->getNextNode());
    Tensor stack = tensorOf(source->getOperand(0));
    for (DType dtype : llvm::reverse(conversions))
      stack = convert(stack, dtype);
    return isTransposed ? transposed(stack) : stack;
  }

private:
  bool passThrough(mlir::Operation *op) {
    if (auto map = dyn_cast<MapOp>(op); map && map.getFunction() == Function::Convert) {
      conversions.push_back(dtypeOf(map));
      return true;
    }
    if (auto order = dyn_cast<TransposeOp>(op)) {
      Axes axes(order.getPermutation());
      std::swap(axes.end()[-1], axes.end()[-2]);
      isTransposed ^= llvm::is_sorted(axes);
      return llvm::is_sorted(axes);
    }
    return has<traits::Aliases>(op) &&
           shapeOf(op->getOperand(0)).take_back(2) == shapeOf(op->getResult(0)).take_back(2);
  }
};

bool gathersWeights(const Matrices &matrices) {
  auto lookup = dyn_cast_or_null<GatherOp>(matrices.source);
  if (!lookup || lookup.getAxis() != 0 || !matrices.readsStack() || constantOf(lookup.getIndices()))
    return false;
  // Each row and each run is compared with all the groups, which must cost less than a product.
  ArrayRef<Dim> shape = shapeOf(lookup.getInput());
  return product(shape.drop_front()).offset() >= std::max(smallestGathered, shape[0].offset());
}

/// `[items, m, k]` times the matrix of `stack` that `ids` names for each item.
Tensor multiplyByGroups(Tensor x, Tensor stack, Tensor ids) {
  Tensor groups = generate(
      ids.shape(), [&](Index index) { return fromDim(checkedIndex(ids.at(index), stack.dim(0))); });
  Grouping grouping = sortIntoGroups(groups, stack.dim(0));
  Tensor rows = reshape(gather(x, grouping.order, 0), {x.dim(0) * x.dim(1), x.dim(2)});
  Tensor products = groupedMatmul(rows, stack, grouping.ends * fromDim(x.dim(1)));
  return gather(reshape(products, {x.dim(0), x.dim(1), stack.dim(2)}), grouping.places, 0);
}

/// Sorts the rows by their matrices, in place of a copy of a matrix for each.
bool groupRowsByWeight(Builder &builder, MatmulOp op) {
  Matrices left(op.getLeft()), right(op.getRight());
  bool isMirrored = !gathersWeights(right);
  if (isMirrored && (!gathersWeights(left) || shapeOf(op.getRight()).size() != shapeOf(op).size()))
    return false;
  Matrices &weights = isMirrored ? left : right;
  weights.isTransposed ^= isMirrored;
  Tensor stack = weights.buildStack();

  builder.moveBefore(op);
  Tensor x = isMirrored ? transposed(tensorOf(op.getRight())) : tensorOf(op.getLeft());
  Dims outer = x.shape();
  Dim depth = outer.pop_back_val();
  Tensor ids = tensorOf(cast<GatherOp>(weights.source).getIndices());
  // A right operand without batch axes serves all the rows.
  Dim rows = shapeOf(op.getRight()).size() == 2 ? product(outer) : outer.back();
  builder.setLocation(builder.ops().getFusedLoc({weights.source->getLoc(), op.getLoc()}));
  Tensor result =
      multiplyByGroups(reshape(x, {ids.count(), rows, depth}), stack, reshape(ids, ids.count()));
  result = reshape(result, joined(outer, stack.dim(2)));
  builder.replace(op, isMirrored ? transposed(result) : result);
  return true;
}

bool selectColumns(Builder &builder, MatmulOp op) {
  Matrices right(op.getRight());
  auto part = dyn_cast_or_null<SliceOp>(right.source);
  if (!part || !right.readsStack() || part.getStarts()[0].constant() ||
      shapeOf(op.getRight()).size() != 2 ||
      shapeOf(part).drop_front() != shapeOf(part.getInput()).drop_front() ||
      !llvm::all_of(part.getSteps(), [](Dim step) { return step == 1; }))
    return false;
  Tensor stack = right.buildStack();
  Dim columns = stack.dim(2);
  Tensor sideBySide = reshape(moveAxis(stack, 0, 1), {stack.dim(1), stack.dim(0) * columns});
  builder.moveBefore(op);
  op.getRightMutable().set(valueOf(slice(sideBySide, 1, part.getStarts()[0] * columns, columns)));
  return true;
}

} // namespace

void selectWeights(mlir::func::FuncOp function) {
  bool hasChanged = false;
  {
    Builder builder(function, evaluateOp);
    for (auto *rewrite : {groupRowsByWeight, selectColumns})
      for (mlir::Operation *op : tensorOpsOf(function))
        if (auto product = dyn_cast<MatmulOp>(op);
            product && accumulatorOf(dtypeOf(product)) == DType::F32)
          hasChanged |= rewrite(builder, product);
  }
  // Products that share a stack or indices then share the matrix or the sort.
  if (hasChanged)
    simplifyOps(function);
}

} // namespace tenon
