#include "core/builder/Builder.h"
#include "cpu/lowering/Convolutions.h"
#include "cpu/lowering/Passes.h"
#include "dim/Joined.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon::cpu {
namespace {

/// Unfolding an element costs as much as packing this many weights, on Zen 3. It is copied in
/// vectors if the channels come last in a filter, and is otherwise gathered.
constexpr double costOfCopying = 2, costOfGathering = 8;
/// With fewer, GEMM packs the weights anyway.
constexpr int64_t fewestFilters = 128;

/// The view that makes the weights of an argument, if each filter is one run of that.
TransposeOp filtersOf(ConvolutionOp op) {
  auto view = op.getWeights().getDefiningOp<TransposeOp>();
  return view && isa<mlir::BlockArgument>(view.getInput()) && view.getPermutation().back() == 0
             ? view
             : TransposeOp();
}

bool gains(ConvolutionOp op, const CostModel &cost) {
  if (dtypeOf(op) != DType::F32 || op.getGroups() != 1 || !filtersOf(op) ||
      kindOf(op, DType::F32) == ConvolutionKind::Loops)
    return false;
  int64_t filters = shapeOf(op.getWeights()).back().offset();
  TransposeOp view = filtersOf(op);
  int64_t channelAxis = view.getPermutation().drop_back().back();
  bool isCopied = product(shapeOf(view.getInput()).drop_front(channelAxis + 1)) == 1;
  return filters >= fewestFilters && (isCopied ? costOfCopying : costOfGathering) *
                                             cost.typicalCount(shapeOf(op).drop_back()) <=
                                         static_cast<double>(filters);
}

Tensor unfold(ConvolutionOp op) {
  TransposeOp view = filtersOf(op);
  Tensor filters = tensorOf(view.getInput());
  ArrayRef<Dim> positions = shapeOf(op).drop_back();
  ArrayRef<Dim> window = shapeOf(view.getInput()).drop_front();
  Tensor windows = generateUnchecked(joined(positions, window), [&](Index index) {
    Dims element;
    for (int64_t axis : view.getPermutation().drop_back())
      element.push_back(index[positions.size() + axis - 1]);
    return op.buildInput(tensorOf(op.getInput()), index.take_front(positions.size() + 1),
                         Index(element).drop_back(), element.back(), 0);
  });
  Dim depth = product(window);
  return reshape(matmul(reshape(windows, {product(positions), depth}),
                        transpose(reshape(filters, {filters.dim(0), depth}), {1, 0})),
                 shapeOf(op));
}

} // namespace

void unfoldWindows(mlir::func::FuncOp function, const PassContext &context) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto convolution = dyn_cast<ConvolutionOp>(op);
        convolution && gains(convolution, context.cost)) {
      builder.moveBefore(op);
      builder.replace(op, unfold(convolution));
    }
  removeDeadOps(function);
}

} // namespace tenon::cpu
