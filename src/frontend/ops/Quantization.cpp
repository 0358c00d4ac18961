#include "frontend/ops/Quantization.h"

#include "core/Quantization.h"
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

} // namespace

Tensor centred(Tensor x, Tensor zeroPoint) {
  auto decode = [](Tensor codes) {
    codes = decodeNarrow(codes);
    return convert(codes, isFloat(codes.dtype()) ? DType::F32 : DType::I32);
  };
  if (!zeroPoint)
    return decode(x);
  check(zeroPoint.dtype() == x.dtype(), "a zero point of {0} does not go with values of {1}",
        zeroPoint.dtype(), x.dtype());
  Tensor offset = decode(zeroPoint);
  return offset.uniformValue() == 0.0 ? decode(x) : decode(x) - broadcastTo(offset, x.shape());
}

Tensor dequantize(Tensor x, Tensor scale, Tensor zeroPoint) {
  scale = widen(decodeNarrow(scale));
  // A constant that is too low in rank to be a weight is folded, as a rule may need its value.
  if (isByte(x.dtype()) && scale.dtype() == DType::F32 && (x.rank() >= 2 || !x.constant()) &&
      (!zeroPoint || zeroPoint.dtype() == x.dtype()))
    return dequantizeBytes(x, scale, zeroPoint ? zeroPoint : scalar(0, x.dtype()));
  return convert(centred(x, zeroPoint), scale.dtype()) * broadcastTo(scale, x.shape());
}

Tensor quantize(Tensor x, Tensor scale, Tensor zeroPoint, DType dtype, bool saturates) {
  if (isByte(dtype) && x.dtype() == DType::F32 && scale.dtype() == DType::F32 &&
      (x.rank() >= 2 || !x.constant()) && (!zeroPoint || zeroPoint.dtype() == dtype))
    return quantizeToBytes(x, scale, zeroPoint ? zeroPoint : scalar(0, dtype));
  Tensor steps = scale.uniformValue() == 1.0 ? x : x / broadcastTo(scale, x.shape());
  bool isWhole = isInteger(dtype) || isNarrowInteger(dtype);
  steps = isWhole ? round(toReal(steps)) : toReal(steps);
  if (zeroPoint)
    steps = steps + broadcastTo(convertAny(zeroPoint, steps.dtype()), steps.shape());
  if (isWhole) {
    auto [least, greatest] = integerRange(dtype);
    steps = clip(steps, least, greatest);
  }
  return convertAny(steps, dtype, {.saturates = saturates});
}

Tensor quantizeSteps(Tensor steps, Tensor zeroPoint, DType dtype) {
  return quantize(steps, scalar(1, steps.dtype()), zeroPoint, dtype);
}

Quantized quantizeDynamically(Tensor x) {
  Axes all = axisRange(0, x.rank());
  Tensor least = minimum(reshape(reduce(Function::Min, x, all), {}), 0);
  Tensor greatest = maximum(reshape(reduce(Function::Max, x, all), {}), 0);
  Tensor scale = where(equal(greatest, least), 1, (greatest - least) / 255);
  Tensor zeroPoint = quantizeSteps(-least / scale, {}, DType::U8);
  return {quantize(x, scale, zeroPoint, DType::U8), scale, zeroPoint};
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
