#include "cpu/lowering/Passes.h"
#include "fusion/Body.h"

namespace tenon::cpu {
namespace {

/// Whether `kernel` is a 3 x 3 convolution with constant weights, and strides and dilations of 1.
bool isEligible(GenerateOp kernel, DotOp dot) {
  ArrayRef<Dim> extents = dot.getExtents();
  if (dot.getLayout() != OperandLayout::Packed || !isFloat(dtypeOf(dot)) ||
      shapeOf(kernel).size() != 4 || extents.size() != 3 || extents[0] != 3 || extents[1] != 3 ||
      !Matrices(kernel).batch.indices.empty() || !storedConstantOf(dot.getRight().getInput()))
    return false;
  auto [load, guard, fill] = dot.getLeft();
  if (!load || extents[2].offset() % panelWidth != 0)
    return false;

  // Then a step of the window is the same as a step of its tap.
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  Dims taps = symbolsIn(dot.getBody().getArguments());
  return llvm::all_of(llvm::seq(2), [&](int axis) {
    Substitution step = {{indices[axis + 1], indices[axis + 1] + 1}, {taps[axis], taps[axis] - 1}};
    return substitute(load.getAddress(), step) == load.getAddress() &&
           substitute(guard, step) == guard;
  });
}

} // namespace

void chooseWinograd(mlir::func::FuncOp function, const PassContext &context) {
  function.walk([&](DotOp dot) {
    auto kernel = cast<GenerateOp>(kernelOf(dot));
    if (!isEligible(kernel, dot))
      return;
    ArrayRef<Dim> shape = shapeOf(kernel);
    int64_t tile = context.cost.winogradTile(shape.slice(1, 2), dot.getExtents()[2].offset(),
                                             shape[3].offset(),
                                             context.options.precision == Precision::Sixteen);
    if (tile > 1)
      dot.setAlgorithm(tile == 2 ? Algorithm::Winograd2 : Algorithm::Winograd4);
  });
}

} // namespace tenon::cpu
