#include "cpu/lowering/Passes.h"
#include "fusion/Body.h"
#include "fusion/Bounds.h"

namespace tenon::cpu {

void chooseWinograd(mlir::func::FuncOp function, const PassContext &context) {
  function.walk([&](DotOp dot) {
    auto kernel = cast<GenerateOp>(kernelOf(dot));
    std::optional<Sizes> dilations = winogradDilationsOf(dot);
    if (!dilations)
      return;
    ArrayRef<Dim> extents = dot.getExtents();
    int64_t tile =
        context.cost.winogradTile({shapeOf(kernel), *dilations,
                                   product(extents.drop_back(3)).offset(), extents.back().offset()},
                                  context.options.precision == Precision::Sixteen);
    // The transform would turn an infinite weight into NaNs.
    if (tile > 1 && isFiniteConstant(dot.getRight().getInput()))
      dot.setAlgorithm(tile == 2 ? Algorithm::Winograd2 : Algorithm::Winograd4);
  });
}

} // namespace tenon::cpu
