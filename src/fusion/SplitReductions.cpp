#include "core/builder/Builder.h"
#include "dim/Joined.h"
#include "fusion/Passes.h"
#include "interpreter/Interpreter.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// To a few values: first along the last axes, so that threads can share the rows.
Tensor splitRows(ReduceOp op, Axes outer, const CostModel &cost) {
  if (cost.feedsThreads(shapeOf(op)))
    return {};
  Axes inner;
  for (Dims row; !cost.fillsLanes(row) && outer.size() > 1;) {
    inner.insert(inner.begin(), outer.pop_back_val());
    row.push_back(shapeOf(op.getInput())[inner.front()]);
  }
  if (inner.empty())
    return {};
  return reduce(op.getFunction(), reduce(op.getFunction(), tensorOf(op.getInput()), inner), outer);
}

/// Down the columns, as over the pixels of a channels-last image: first in blocks of rows, so that
/// threads share those, and each reads memory in order.
Tensor splitColumns(ReduceOp op, ArrayRef<int64_t> axes, const CostModel &cost) {
  Tensor input = tensorOf(op.getInput());
  Dims shape = input.shape();
  int64_t end = axes.front();
  while (end < input.rank() && (llvm::is_contained(axes, end) || shape[end] == 1))
    ++end;
  ArrayRef<Dim> outer = ArrayRef(shape).take_front(axes.front());
  ArrayRef<Dim> inner = ArrayRef(shape).drop_front(end);
  Dim rows = product(ArrayRef(shape).take_front(end).drop_front(outer.size()));
  std::optional<int64_t> blockRows = cost.rowsInReducedBlock(inner);
  if (!blockRows || (axes.back() < end && proves(le(rows, 2 * *blockRows))))
    return {};

  Function function = op.getFunction();
  Tensor matrices = reshape(input, {product(outer), rows, product(inner)});
  Dim blocks = simplify(ceilDiv(rows, *blockRows));
  Tensor partial = generateUnchecked({matrices.dim(0), blocks, matrices.dim(2)}, [&](Index index) {
    Dim first = floorDiv(index[1] * rows, blocks);
    return foldOver(function, floorDiv((index[1] + 1) * rows, blocks) - first,
                    constant(identityOf(function, input.dtype())),
                    [&](Index row) { return matrices.at({index[0], first + row[0], index[2]}); });
  });
  Tensor columns =
      reshape(reduce(function, partial, 1), joined(outer, Dims(end - outer.size(), 1), inner));
  return reduce(function, columns, axes.drop_while([&](int64_t axis) { return axis < end; }));
}

} // namespace

void splitReductions(mlir::func::FuncOp function, const PassContext &context) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    auto reduction = dyn_cast<ReduceOp>(op);
    // Halves would be rounded in between.
    if (!reduction || isHalf(dtypeOf(reduction)) ||
        !context.cost.needsThreads(shapeOf(reduction.getInput())))
      continue;
    Axes axes(reduction.getAxes());
    llvm::sort(axes);
    builder.moveBefore(op);
    Tensor result = splitColumns(reduction, axes, context.cost);
    if (Tensor split = result ? result : splitRows(reduction, axes, context.cost))
      builder.replace(op, split);
  }
}

} // namespace tenon
