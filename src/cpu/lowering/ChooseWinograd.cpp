#include "cpu/lowering/Passes.h"
#include "fusion/Body.h"

namespace tenon::cpu {

void chooseWinograd(mlir::func::FuncOp function, const PassContext &context) {
  function.walk([&](DotOp dot) {
    auto kernel = cast<GenerateOp>(kernelOf(dot));
    if (!fitsWinograd(dot))
      return;
    ArrayRef<Dim> shape = shapeOf(kernel);
    int64_t tile = context.cost.winogradTile(shape.drop_back(), dot.getExtents()[2].offset(),
                                             shape[3].offset(),
                                             context.options.precision == Precision::Sixteen);
    if (tile > 1)
      dot.setAlgorithm(tile == 2 ? Algorithm::Winograd2 : Algorithm::Winograd4);
  });
}

} // namespace tenon::cpu
