#include "cpu/passes/Packing.h"

#include "core/builder/Builder.h"
#include "cpu/passes/Passes.h"

namespace tenon::cpu {

Dims joined(ArrayRef<Dim> front, ArrayRef<Dim> back) {
  Dims all(front);
  llvm::append_range(all, back);
  return all;
}

int64_t elementsInWord(DType dtype) { return bytesOf(DType::F32) / bytesOf(dtype); }

Tensor pack(Tensor matrices) {
  int64_t elements = elementsInWord(matrices.dtype());
  Dims batch = matrices.shape();
  Dim columns = batch.pop_back_val();
  Dim depth = batch.pop_back_val();
  Dim panels = simplify(ceilDiv(columns, panelWidth));
  Dim words = simplify(ceilDiv(depth, elements));
  Dims low(matrices.rank(), 0);
  Dims high =
      joined(Dims(batch.size(), 0), {words * elements - depth, panels * panelWidth - columns});
  Tensor padded = pad(matrices, low, high, scalar(0, matrices.dtype()));
  if (elements == 1)
    return moveAxis(reshape(padded, joined(batch, {words, panels, panelWidth})), -2, -3);
  Tensor cut = reshape(padded, joined(batch, {words, elements, panels, panelWidth}));
  return moveAxis(moveAxis(cut, -3, -1), -3, -4);
}

Tensor loadPacked(Tensor panels, Index batch, Dim depth, Dim column) {
  int64_t elements = elementsInWord(panels.dtype());
  Dims index = joined(
      batch, {floorDiv(column, panelWidth), floorDiv(depth, elements), mod(column, panelWidth)});
  if (elements > 1)
    index.push_back(mod(depth, elements));
  return panels.at(index);
}

Tensor padInput(ConvolutionOp op, Tensor input, Tensor value, Dim moreChannels) {
  Dims low = joined(joined({0}, op.getLow()), {0});
  Dims high(low.size(), 0);
  for (int64_t axis : llvm::seq<int64_t>(std::ssize(op.getStrides()))) {
    Dim reach = (shapeOf(op)[axis + 1] - 1) * op.getStrides()[axis] +
                (shapeOf(op.getWeights())[axis] - 1) * op.getDilations()[axis] + 1;
    high[axis + 1] = simplify(max(reach - low[axis + 1] - input.dim(axis + 1), 0));
  }
  high.back() = moreChannels;
  return pad(input, low, high, value);
}

} // namespace tenon::cpu
