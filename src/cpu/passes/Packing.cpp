#include "cpu/passes/Packing.h"

#include "core/builder/Builder.h"
#include "cpu/passes/Passes.h"
#include "transforms/Weights.h"

namespace tenon::cpu {

int64_t elementsInWord(DType dtype) { return bytesOf(DType::F32) / bytesOf(dtype); }

static Tensor pack(Tensor matrices, int64_t elements) {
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

Tensor pack(Tensor matrices) { return pack(matrices, elementsInWord(matrices.dtype())); }

static Tensor loadPacked(Tensor panels, Index batch, Dim depth, Dim column, int64_t elements) {
  Dims index = joined(
      batch, {floorDiv(column, panelWidth), floorDiv(depth, elements), mod(column, panelWidth)});
  if (elements > 1)
    index.push_back(mod(depth, elements));
  return panels.at(index);
}

Tensor loadPacked(Tensor panels, Index batch, Dim depth, Dim column) {
  return loadPacked(panels, batch, depth, column, elementsInWord(panels.dtype()));
}

/// Of each eight rows of `codes`, the first four are the low bits of four rows of bytes, and the
/// others are the high bits. So a mask leaves a word with four neighbouring codes.
static Array inNibbles(const Array &codes) {
  int64_t columns = codes.shape()[1];
  Array pairs = Array::zeros(DType::U8, {codes.shape()[0] / 2, columns});
  for (int64_t row : llvm::seq(pairs.shape()[0]))
    for (int64_t column : llvm::seq(columns)) {
      int64_t low = (row / 4 * nibblesInWord + row % 4) * columns + column;
      pairs.set<uint8_t>(row * columns + column,
                         codes.get<uint8_t>(low) | codes.get<uint8_t>(low + 4 * columns) << 4);
    }
  return pairs;
}

std::optional<PackedWeight> PackedWeight::narrow(mlir::Value weight) {
  PackedWeight packed;
  if (std::optional<QuantizedMatrix> matrix = quantizedMatrixOf(weight)) {
    packed.groupSize = matrix->groupSize;
    packed.isInNibbles = matrix->fitsNibbles && matrix->groupSize % nibblesInWord == 0 &&
                         matrix->codes.shape()[0] % nibblesInWord == 0;
    packed.values = packed.isInNibbles ? pack(constant(inNibbles(matrix->codes)))
                                       : pack(constant(matrix->codes), 1);
    if (matrix->zeros)
      packed.zeros = pack(constant(*matrix->zeros), 1);
    packed.scales = pack(
        convert(constant(matrix->scales), exactHalfTypeOf(matrix->scales).value_or(DType::F32)), 1);
    return packed;
  }
  auto narrowing = weight.getDefiningOp<MapOp>();
  bool isNarrowed = narrowing && narrowing.getFunction() == Function::Convert;
  if (!isHalf(dtypeOf(weight)) || shapeOf(weight).size() != 2 ||
      !isStoredWeight(isNarrowed ? narrowing.getOperand(0) : weight))
    return std::nullopt;
  packed.values = pack(tensorOf(weight), 1);
  return packed;
}

Tensor PackedWeight::at(Dim depth, Dim column) const {
  auto load = [&](Tensor panels, int64_t rows) {
    return loadPacked(panels, {}, floorDiv(depth, rows), column, 1);
  };
  auto loadNibble = [&] {
    Tensor pair =
        loadPacked(values, {}, floorDiv(depth, nibblesInWord) * 4 + mod(depth, 4), column);
    return map(Function::ShiftRight, {pair, fromDim(mod(floorDiv(depth, 4), 2) * 4, DType::U8)}) &
           15;
  };
  Tensor value = convert(isInNibbles ? loadNibble() : load(values, 1), DType::F32);
  if (zeros)
    value = value - convert(load(zeros, groupSize), DType::F32);
  return scales ? value * convert(load(scales, groupSize), DType::F32) : value;
}

} // namespace tenon::cpu
