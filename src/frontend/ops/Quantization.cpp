#include "frontend/ops/Quantization.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {
namespace {

/// Cuts each element into `count` fields of `width` bits, along a longer last axis.
Tensor cutIntoFields(Tensor x, int64_t width, int64_t count) {
  Tensor fields = shiftRight(unsqueeze(x, -1), convert(iota(count) * width, x.dtype()));
  return mergeAxes(fields & exactInteger(~(~uint64_t{0} << width), x.dtype()), x.rank() - 1,
                   x.rank() + 1);
}

/// Makes `count` numbers of each `width` bits in turn. Missing bits are 0.
Tensor joinBits(Tensor bits, int64_t width, Dim count, DType dtype) {
  Tensor groups = splitAxis(padAxis(bits, -1, 0, count * width - bits.dim(-1)), -1, {count, width});
  return squeeze(sum(shiftLeft(convert(groups, dtype), convert(iota(width), dtype)), -1), -1);
}

/// Whether `x` goes through the core's ops, given codes of `dtype`. A constant that is too low in
/// rank to be a weight is folded instead, as a rule may need its value.
bool staysQuantized(Tensor x, DType dtype) {
  return (isByte(dtype) || isNarrowInteger(dtype)) && (x.rank() >= 2 || !x.constant());
}

/// The byte that holds a code of `dtype`.
DType byteFor(DType dtype) { return integerRange(dtype).first < 0 ? DType::I8 : DType::U8; }

/// `quantization` as the core's ops take it, for codes of `dtype`.
Quantization inBytes(Quantization quantization, DType dtype) {
  Tensor &zero = quantization.zero;
  zero = zero ? convertAny(zero, byteFor(dtype)) : scalar(0, byteFor(dtype));
  quantization.bits = std::min(quantization.bits, bitsOf(dtype));
  return quantization;
}

/// The scale or the zero point of each element of `x`.
Tensor forEachOf(Tensor x, Tensor parameter, ArrayRef<int64_t> blocks) {
  return broadcastTo(repeatBlocks(parameter, blocks, x.shape()), x.shape());
}

void checkZeroPoint(Tensor x, Tensor zeroPoint) {
  if (zeroPoint)
    check(zeroPoint.dtype() == x.dtype(), "a zero point of {0} does not go with values of {1}",
          zeroPoint.dtype(), x.dtype());
}

Tensor subtractZeroPoint(Tensor x, Tensor zeroPoint, ArrayRef<int64_t> blocks = {}) {
  auto decode = [](Tensor codes) {
    codes = decodeNarrow(codes);
    return convert(codes, isFloat(codes.dtype()) ? DType::F32 : DType::I32);
  };
  if (!zeroPoint)
    return decode(x);
  Tensor offset = decode(zeroPoint);
  return offset.uniformValue() == 0.0 ? decode(x) : decode(x) - forEachOf(x, offset, blocks);
}

} // namespace

Sizes blocksAlong(Tensor x, int64_t axis, int64_t size) {
  Sizes blocks(x.rank(), 1);
  blocks[x.axis(axis)] = size;
  return blocks;
}

Tensor centred(Tensor x, Tensor zeroPoint) {
  checkZeroPoint(x, zeroPoint);
  if (!isByte(x.dtype()))
    return subtractZeroPoint(x, zeroPoint);
  return centredBytes(x, zeroPoint ? zeroPoint : scalar(0, x.dtype()));
}

Tensor dequantize(Tensor x, Quantization quantization) {
  auto &[scale, zeroPoint, blocks, bits] = quantization;
  checkZeroPoint(x, zeroPoint);
  scale = widen(decodeNarrow(scale));
  if (staysQuantized(x, x.dtype()) && scale.dtype() == DType::F32)
    return dequantizeBytes(bitcast(x, byteFor(x.dtype())), inBytes(quantization, x.dtype()));
  return convert(subtractZeroPoint(x, zeroPoint, blocks), scale.dtype()) *
         forEachOf(x, scale, blocks);
}

Tensor quantize(Tensor x, Quantization quantization, DType dtype, bool saturates) {
  auto &[scale, zeroPoint, blocks, bits] = quantization;
  // The quotient is rounded to the dtype of `x`, and only f32 can leave that to the core's op.
  if (x.dtype() != DType::F32 || scale.dtype() != DType::F32) {
    x = toReal(scale.uniformValue() == 1.0 ? x : x / forEachOf(x, scale, blocks));
    scale = scalar(1, x.dtype());
  }
  if (staysQuantized(x, dtype) && x.dtype() == DType::F32 &&
      (!zeroPoint || zeroPoint.dtype() == dtype))
    return convertAny(quantizeToBytes(x, inBytes(quantization, dtype)), dtype);

  Tensor steps = scale.uniformValue() == 1.0 ? x : x / forEachOf(x, scale, blocks);
  bool isWhole = isInteger(dtype) || isNarrowInteger(dtype);
  steps = isWhole ? round(steps) : steps;
  if (zeroPoint)
    steps = steps + forEachOf(x, convertAny(zeroPoint, steps.dtype()), blocks);
  if (isWhole) {
    auto [least, greatest] = integerRange(dtype);
    steps = clip(steps, least, greatest);
  }
  return convertAny(steps, dtype, {.saturates = saturates});
}

Tensor quantizeSteps(Tensor steps, Tensor zeroPoint, DType dtype) {
  return quantize(steps, {scalar(1, steps.dtype()), zeroPoint}, dtype);
}

Quantized quantizeDynamically(Tensor x) {
  Axes all = axisRange(0, x.rank());
  Tensor least = minimum(reshape(reduce(Function::Min, x, all), {}), 0);
  Tensor greatest = maximum(reshape(reduce(Function::Max, x, all), {}), 0);
  Tensor scale = where(equal(greatest, least), 1, (greatest - least) / 255);
  Tensor zeroPoint = quantizeSteps(-least / scale, {}, DType::U8);
  return {quantize(x, {scale, zeroPoint}, DType::U8), scale, zeroPoint};
}

Tensor unpackBits(Tensor words, int64_t width, Dim count) {
  check(isUnsigned(words.dtype()), "packed words must be unsigned, not {0}", words.dtype());
  int64_t wordBits = bitsOf(words.dtype());
  require(le(count * width, words.dim(-1) * wordBits), "{} words are too few for {} codes",
          words.dim(-1), count);
  if (width == wordBits)
    return slice(words, -1, 0, count);
  if (wordBits % width == 0)
    return slice(cutIntoFields(words, width, wordBits / width), -1, 0, count);
  return joinBits(cutIntoFields(words, 1, wordBits), width, count,
                  width <= 8 ? DType::U8 : DType::U64);
}

Tensor packBits(Tensor codes, int64_t width, DType wordType) {
  int64_t wordBits = bitsOf(wordType);
  return joinBits(cutIntoFields(codes, 1, width), wordBits,
                  ceilDiv(codes.dim(-1) * width, wordBits), wordType);
}

} // namespace tenon
