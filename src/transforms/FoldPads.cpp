#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

namespace tenon {

/// The pad that surrounds `value` with zeros. Those may have been quantised and dequantised since.
static PadOp zeroPadBehind(mlir::Value value) {
  double wanted = 0;
  if (auto reader = value.getDefiningOp<DequantizeOp>()) {
    auto keepsZeros = [](const Quantization &quantization) {
      std::optional<double> scale = quantization.scale ? quantization.scale.uniformValue() : 1;
      return scale && std::isnormal(*scale) && quantization.blocks.empty() &&
             quantization.bits == 8;
    };
    std::optional<double> zero = tensorOf(reader.getZero()).uniformValue();
    auto writer = reader.getCodes().getDefiningOp<QuantizeOp>();
    if (!zero || !keepsZeros(reader.getQuantization()) ||
        (writer && (!keepsZeros(writer.getQuantization()) ||
                    tensorOf(writer.getZero()).uniformValue() != zero)))
      return {};
    value = writer ? writer.getInput() : reader.getCodes();
    wanted = writer ? 0 : *zero;
  }
  auto padding = value.getDefiningOp<PadOp>();
  return padding && tensorOf(padding.getValue()).uniformValue() == wanted ? padding : PadOp();
}

/// Builds `value` again without that pad.
static Tensor withoutPad(mlir::Value value) {
  if (auto reader = value.getDefiningOp<DequantizeOp>()) {
    Tensor codes = withoutPad(reader.getCodes());
    return reader.getScale() ? dequantizeBytes(codes, reader.getQuantization())
                             : centredBytes(codes, tensorOf(reader.getZero()));
  }
  if (auto writer = value.getDefiningOp<QuantizeOp>())
    return quantizeToBytes(withoutPad(writer.getInput()), writer.getQuantization());
  return tensorOf(value.getDefiningOp<PadOp>().getInput());
}

static void foldPad(Builder &builder, ConvolutionOp op) {
  mlir::Value input = op.getInput();
  Axes order = llvm::to_vector<4>(llvm::seq(op.getType().getRank()));
  if (auto transposition = input.getDefiningOp<TransposeOp>()) {
    order = Axes(transposition.getPermutation());
    input = transposition.getInput();
  }
  PadOp padding = zeroPadBehind(input);
  if (!padding)
    return;

  Dims low(op.getLow());
  for (auto [position, axis] : llvm::enumerate(order)) {
    Dim before = padding.getLow()[axis];
    Dim after = shapeOf(padding)[axis] - shapeOf(padding.getInput())[axis] - before;
    bool isSpatial = position > 0 && position + 1 < order.size();
    // What a pad crops would be read again.
    if (!(isSpatial ? proves(ge(before, 0)) && proves(ge(after, 0)) : before == 0 && after == 0))
      return;
    if (isSpatial)
      low[position - 1] = low[position - 1] + before;
  }
  builder.moveBefore(op);
  op.getInputMutable().assign(valueOf(transpose(withoutPad(input), order)));
  op.setLowAttr(DimsAttr::get(op.getContext(), low));
  builder.linkSymbols(op);
}

void foldPads(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto convolution = dyn_cast<ConvolutionOp>(op))
      foldPad(builder, convolution);
  removeDeadOps(function);
}

} // namespace tenon
