#include "cpu/lowering/Packing.h"

#include "core/builder/Builder.h"
#include "dim/Joined.h"
#include "fusion/Bounds.h"
#include "interpreter/arrays/Arrays.h"
#include "support/Spill.h"
#include "transforms/Weights.h"

namespace tenon::cpu {

/// As `[batch..., panel, word, panelWidth, elements]`, without the last axis if that is 1.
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

/// The same with a batch axis, for a matrix of several `parts` side by side.
static Tensor pack(Tensor matrices, int64_t elements, int64_t parts) {
  if (parts == 1)
    return pack(matrices, elements);
  Dim depth = matrices.dim(0);
  Dim columns = floorDiv(matrices.dim(1), parts);
  Dim panels = ceilDiv(columns, panelWidth);
  Tensor padded = pad(reshape(matrices, {depth, parts, columns}), {0, 0, 0},
                      {0, 0, panels * panelWidth - columns}, scalar(0, matrices.dtype()));
  Tensor packed = pack(reshape(padded, {depth, parts * panels * panelWidth}), elements);
  Dims shape = packed.shape();
  return reshape(packed, joined(Dims{parts, panels}, ArrayRef(shape).drop_front()));
}

/// Four rows of the result make a word of each column.
static Array packBits(const Array &codes, SubByteCodes form) {
  int64_t columns = codes.shape()[1];
  Array bytes = Array::zeros(DType::U8, {codes.shape()[0] * form.bits / 8, columns});
  for (int64_t row : llvm::seq(codes.shape()[0])) {
    const char *from = codes.data() + row * columns;
    auto bytesIn = [&](Dim word) {
      return bytes.mutableData() + (word.offset() * bytesInWord + row % bytesInWord) * columns;
    };
    char *first = bytesIn(form.firstWord(row)), *last = bytesIn(form.lastWord(row));
    int64_t shift = form.shift(row).offset(), low = form.lowBits(row).offset();
    for (int64_t column = 0; column < columns; ++column)
      first[column] = static_cast<char>(first[column] | from[column] >> low << shift);
    if (low > 0)
      for (int64_t column = 0; column < columns; ++column)
        last[column] = static_cast<char>(from[column] & ((1 << low) - 1));
  }
  return bytes;
}

PackedOperand::PackedOperand(Tensor matrices, int64_t parts) {
  if (matrices.dtype() == DType::I8) {
    spec.arithmetic = Arithmetic::Int8;
    if (Interval bounds = boundsOfBytes(valueOf(matrices));
        bounds.low > INT8_MIN || bounds.high < INT8_MAX)
      spec.range = bounds;
  }
  values = pack(matrices, spec.interleave(), parts);
}

std::optional<PackedOperand> PackedOperand::narrow(mlir::Value weight, int64_t parts) {
  if (std::optional<QuantizedMatrix> matrix = quantizedMatrixOf(weight)) {
    PackedOperand packed;
    packed.spec.groupSize = matrix->groupSize;
    SubByteCodes form{std::max<int64_t>(matrix->bits, 4)};
    if (form.bits <= 6 && matrix->groupSize % form.step() == 0 &&
        matrix->codes.shape()[0] % form.step() == 0) {
      packed.spec.subByte = form;
      matrix->codes = packBits(matrix->codes, form);
    }
    packed.values = pack(constant(spill(matrix->codes)), packed.spec.interleave(), parts);
    if (matrix->zeros)
      packed.zeros = pack(constant(spill(*matrix->zeros)), 1, parts);
    Array scales =
        arrays::convert(matrix->scales, exactHalfTypeOf(matrix->scales).value_or(DType::F32));
    packed.scales = pack(constant(spill(scales)), 1, parts);
    return packed;
  }
  auto narrowing = weight.getDefiningOp<MapOp>();
  bool isNarrowed = narrowing && narrowing.getFunction() == Function::Convert;
  if (!isHalf(dtypeOf(weight)) || !isStoredWeight(isNarrowed ? narrowing.getOperand(0) : weight))
    return std::nullopt;
  return PackedOperand(tensorOf(weight), parts);
}

Tensors PackedOperand::load(Index batch, Dim depth, Dim column) const {
  Tensors parts = {values.at(joined(batch, spec.packedIndex(depth, column)))};
  for (Tensor perGroup : {scales, zeros})
    if (perGroup)
      parts.push_back(perGroup.at(joined(batch, spec.groupIndex(depth, column))));
  if (spec.subByte && spec.subByte->canStraddle())
    parts.push_back(values.at(joined(batch, spec.lastByteIndex(depth, column))));
  return parts;
}

Tensor PackedOperand::dot(ArrayRef<Dim> extents, function_ref<Tensor(Index)> left, Index batch,
                          Dim column) const {
  return tenon::dot(spec, extents, [&](Index k) {
    Tensors factors = {left(k)};
    llvm::append_range(factors, load(batch, linearize(k, extents), column));
    return factors;
  });
}

Tensor PackedOperand::at(Dim depth, Dim column) const {
  Tensors parts = load({}, depth, column);
  Tensor value = parts[0];
  if (spec.subByte) {
    auto shifted = [](Function direction, Tensor byte, Dim count) {
      return map(direction, {byte, fromDim(count, DType::U8)});
    };
    value = shifted(Function::ShiftRight, value, spec.subByte->shift(depth));
    if (spec.subByte->canStraddle()) {
      Dim low = spec.subByte->lowBits(depth);
      Tensor mask = shifted(Function::ShiftLeft, scalar(1, DType::U8), low) - 1;
      value = shifted(Function::ShiftLeft, value, low) | (parts[3] & mask);
    }
    value = value & ((1 << spec.subByte->bits) - 1);
  }
  value = convert(value, DType::F32);
  if (zeros)
    value = value - convert(parts[2], DType::F32);
  return scales ? value * convert(parts[1], DType::F32) : value;
}

} // namespace tenon::cpu
