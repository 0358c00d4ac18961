#include "cpu/passes/Body.h"
#include "cpu/passes/Estimate.h"
#include "cpu/passes/Passes.h"
#include "transforms/Traversal.h"

namespace tenon::cpu {
namespace {

/// With fewer channels or filters, the transforms take more time than is saved.
constexpr int64_t fewestChannels = 32;
/// The multiplications that take as long as reading a weight from memory, on two cores: between 14
/// on Zen 5 and 26 on Ice Lake.
constexpr double costOfWeight = 20;
/// The same in 16 bits, on Zen 5.
constexpr double costOfInt16Weight = 26;
/// The same for transforming one value of a tile, in or out.
constexpr double costOfTransform = 10;
/// The side that a dynamic image is taken to have, times its channels. Networks halve the one as
/// they double the other.
constexpr double typicalSideTimesChannels = 4096;

/// Whether `kernel` is a 3 x 3 convolution with constant weights, and strides and dilations of 1.
bool isEligible(GenerateOp kernel, DotOp dot) {
  ArrayRef<Dim> extents = dot.getExtents();
  if (dot.getMethod() != Method::Packed || !isFloat(dtypeOf(dot)) || shapeOf(kernel).size() != 4 ||
      extents.size() != 3 || extents[0] != 3 || extents[1] != 3 ||
      !Matrices(kernel).batch.indices.empty() || !storedConstantOf(rightFactorOf(dot).getInput()))
    return false;
  auto [load, guard, fill] = leftFactorOf(dot);
  int64_t channels = extents[2].offset();
  if (!load || channels % panelWidth != 0 ||
      std::min(channels, shapeOf(kernel)[3].offset()) < fewestChannels)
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

/// In multiplications, for one image. A tile of 1 is the direct algorithm.
double estimateTime(GenerateOp kernel, DotOp dot, int64_t tile) {
  double channels = estimate(dot.getExtents()[2]);
  double filters = estimate(shapeOf(kernel)[3]);
  double tiles = 1;
  for (Dim side : shapeOf(kernel).slice(1, 2))
    tiles *= std::ceil((side.constant() ? estimate(side) : typicalSideTimesChannels / channels) /
                       static_cast<double>(tile));
  auto points = static_cast<double>((tile + 2) * (tile + 2));
  double transforms = tile == 1 ? 0 : tiles * (channels + filters) * costOfTransform;
  bool isInt16 = kernel->getParentOfType<mlir::func::FuncOp>()->hasAttr(keptInF32Attribute);
  double fewestTiles = isInt16 ? costOfInt16Weight : costOfWeight;
  return points * (channels * filters * std::max(tiles, fewestTiles) + transforms);
}

} // namespace

void chooseWinograd(mlir::func::FuncOp function) {
  function.walk([](DotOp dot) {
    auto kernel = cast<GenerateOp>(kernelOf(dot));
    if (!isEligible(kernel, dot))
      return;
    auto time = [&](int64_t tile) { return estimateTime(kernel, dot, tile); };
    int64_t best = std::ranges::min({1, 2, 4}, {}, time);
    if (best > 1)
      dot.setMethod(best == 2 ? Method::Winograd2 : Method::Winograd4);
  });
}

} // namespace tenon::cpu
