#include "fusion/NarrowFactors.h"

#include "fusion/Body.h"

namespace tenon {

static mlir::Value unconverted(mlir::Value value) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFunction() == Function::Convert ? map.getOperand(0) : value;
}

/// The load that `value` is, or is widened to f32 from.
static LoadOp loadUnder(mlir::Value value) {
  return dtypeOf(value) == DType::F32 ? unconverted(value).getDefiningOp<LoadOp>() : LoadOp();
}

bool mayReadNarrow(LoadOp load) {
  auto dot = dyn_cast<DotOp>(load->getParentOp());
  return dot && isStridedGemm(dot) && load == dot.getRight() && load->hasOneUse() &&
         !dot.getScale();
}

void readNarrow(LoadOp load, mlir::Value element) {
  SmallVector<mlir::Value, 2> stored;
  // As for weights, dequantised values are not rounded to halves.
  auto product = unconverted(element).getDefiningOp<MapOp>();
  if (LoadOp halves = loadUnder(element); halves && isHalf(dtypeOf(halves))) {
    stored = {halves};
  } else if (product && product.getFunction() == Function::Mul) {
    LoadOp codes = loadUnder(product.getOperand(0)), scale = loadUnder(product.getOperand(1));
    if (codes && scale && dtypeOf(codes) == DType::I8 &&
        accumulatorOf(dtypeOf(scale)) == DType::F32)
      stored = {codes, scale};
  }
  if (stored.empty())
    return;
  load->getBlock()->getTerminator()->setOperands(1, 1, stored);
  load.erase();
}

} // namespace tenon
