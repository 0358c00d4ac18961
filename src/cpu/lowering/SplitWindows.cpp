#include "core/builder/Builder.h"
#include "cpu/lowering/Convolutions.h"
#include "cpu/lowering/Passes.h"
#include "dim/Joined.h"
#include "interpreter/Interpreter.h"
#include "transforms/Traversal.h"

namespace tenon::cpu {
namespace {

/// Each row of the result is computed for this many more positions, at most.
constexpr int64_t longestReach = 32;
/// With a shorter sum, adding up the shifted columns takes as long as the product does.
constexpr int64_t shortestSum = 16;

bool gains(ConvolutionOp op) {
  if (accumulatorOf(dtypeOf(op)) != DType::F32 || op.getGroups() != 1 || op.getStrides().empty() ||
      op.getStrides().back() != 1 || kindOf(op, DType::F32) == ConvolutionKind::Loops)
    return false;
  ArrayRef<Dim> shape = shapeOf(op.getWeights());
  int64_t filters = shape.back().offset(), taps = shape.end()[-3].offset();
  auto panelsOf = [](int64_t columns) { return llvm::divideCeilSigned(columns, panelWidth); };
  return 3 * panelsOf(taps * filters) <= 2 * taps * panelsOf(filters) &&
         (taps - 1) * op.getDilations().back() <= longestReach &&
         product(shape.drop_back()).offset() / taps >= shortestSum;
}

Tensor split(ConvolutionOp op) {
  Tensor input = convert(tensorOf(op.getInput()), DType::F32);
  Tensor weights = convert(tensorOf(op.getWeights()), DType::F32);
  Dims shape = weights.shape();
  Dim taps = weights.dim(-3), filters = weights.dim(-1);
  Window window{Sizes(op.getStrides()), Sizes(op.getDilations()), Dims(op.getLow()), {}};
  for (int64_t axis : llvm::seq(std::ssize(window.low)))
    window.high.push_back((shapeOf(op)[axis + 1] - 1) * window.strides[axis] +
                          (shape[axis] - 1) * window.dilations[axis] + 1 - window.low[axis] -
                          input.dim(axis + 1));
  shape.end()[-3] = 1;
  shape.back() = taps * filters;
  Tensor columns = convolution(input, reshape(moveAxis(weights, -3, -2), shape), window, 1);
  return generateUnchecked(shapeOf(op), [&](Index index) {
    return foldOver(Function::Add, taps, scalar(0, DType::F32), [&](Index tap) {
      return columns.at(
          joined(index.drop_back(2), {index.end()[-2] + tap[0] * window.dilations.back(),
                                      tap[0] * filters + index.back()}));
    });
  });
}

} // namespace

void splitWindows(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto convolution = dyn_cast<ConvolutionOp>(op); convolution && gains(convolution)) {
      builder.moveBefore(op);
      builder.replace(op, convert(split(convolution), dtypeOf(convolution)));
    }
}

} // namespace tenon::cpu
