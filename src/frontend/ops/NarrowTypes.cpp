#include "frontend/ops/NarrowTypes.h"

#include "frontend/ops/Arithmetic.h"

namespace tenon {
namespace {

/// The fields of an f32 or an f64.
struct WideFormat {
  DType dtype;
  DType word;
  int mantissaBits;
  int bias;

  Tensor exponentOf(Tensor magnitude) const {
    return shiftRight(bitcast(magnitude, word), mantissaBits) - bias;
  }
  Tensor powerOfTwo(Tensor exponent) const {
    return bitcast(shiftLeft(exponent + bias, mantissaBits), dtype);
  }
};

constexpr WideFormat singles = {DType::F32, DType::I32, 23, 127};
constexpr WideFormat doubles = {DType::F64, DType::I64, 52, 1023};

/// A sign, an exponent and a mantissa, with subnormals.
struct FloatFormat {
  DType dtype;
  int mantissaBits;
  int bias;
  /// The code of the largest finite value.
  int largest;
  /// 0 if there is none. If it is the sign bit alone, there is no negative zero.
  int nan;
  bool hasInfinity = false;

  int signBit() const { return 1 << (bitsOf(dtype) - 1); }
  bool hasOneZero() const { return nan == signBit(); }

  double valueOf(int code) const {
    int magnitude = code & (signBit() - 1);
    int exponent = magnitude >> mantissaBits;
    int mantissa = magnitude - (std::max(exponent - 1, 0) << mantissaBits);
    double value = std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissaBits);
    if (magnitude > largest || (hasOneZero() && code == nan))
      value = hasInfinity && magnitude == largest + 1 ? infinity : notANumber;
    return code & signBit() ? -value : value;
  }
};

constexpr FloatFormat floatFormats[] = {
    {DType::F8E4M3FN, 3, 7, 0x7e, 0x7f},
    {DType::F8E4M3FNUZ, 3, 8, 0x7f, 0x80},
    {DType::F8E5M2, 2, 15, 0x7b, 0x7e, true},
    {DType::F8E5M2FNUZ, 2, 16, 0x7f, 0x80},
    {DType::F6E2M3, 3, 1, 0x1f, 0},
    {DType::F6E3M2, 2, 3, 0x1f, 0},
    {DType::F4E2M1, 1, 1, 0x7, 0},
};

// `F8E8M0` is an exponent alone.
constexpr int scaleBias = 127;
constexpr int scaleNaN = 255;

const FloatFormat &formatOf(DType dtype) {
  return *llvm::find_if(floatFormats, [&](auto &format) { return format.dtype == dtype; });
}

bool isNarrowSigned(DType dtype) { return dtype == DType::I4 || dtype == DType::I2; }

/// The value of each byte.
Array tableOf(DType dtype) {
  Array table = Array::zeros(DType::F32, {256});
  for (int code : llvm::seq(256)) {
    if (dtype == DType::F8E8M0)
      table.setReal(code, code == scaleNaN ? notANumber : std::ldexp(1, code - scaleBias));
    else
      table.setReal(code, formatOf(dtype).valueOf(code));
  }
  return table;
}

Tensor encodeFloat(Tensor x, const FloatFormat &format, const Narrowing &narrowing) {
  // It must be rounded only once, and not every target has f64.
  const WideFormat &wide = accumulatorOf(x.dtype()) == DType::F32 ? singles : doubles;
  x = convert(x, wide.dtype);
  // Every narrow float is far below this, and it keeps the arithmetic finite.
  constexpr double beyondAll = 1 << 20;
  Tensor magnitude = where(abs(x) < beyondAll, abs(x), beyondAll);
  int leastExponent = 1 - format.bias;
  Tensor exponent = maximum(wide.exponentOf(magnitude), leastExponent);
  // A mantissa that rounds up carries into the exponent by itself.
  Tensor code =
      shiftLeft(exponent - leastExponent, format.mantissaBits) +
      convert(round(magnitude * wide.powerOfTwo(format.mantissaBits - exponent)), wide.word);

  int overflow = format.hasInfinity ? format.largest + 1 : format.nan;
  code = where(code > format.largest,
               narrowing.saturates || format.nan == 0 ? format.largest : overflow, code);
  Tensor isNegative = bitcast(x, wide.word) < 0;
  Tensor isInvalid = isNaN(x);
  if (format.hasOneZero()) {
    isNegative = isNegative & (code > 0);
    if (!narrowing.saturatesInfinity)
      isInvalid = ~(abs(x) < infinity);
  }
  code = where(isInvalid, format.nan, code);
  return where(isNegative, code | format.signBit(), code);
}

Tensor encodeInteger(Tensor x, DType dtype) {
  Tensor whole = convert(x, DType::I32);
  if (isFloat(x.dtype())) {
    auto [least, greatest] = integerRange(dtype);
    whole = where((whole >= least) & (whole <= greatest), whole, 0);
  }
  return whole & ((1 << bitsOf(dtype)) - 1);
}

Tensor encodeScale(Tensor x, const Narrowing &narrowing) {
  using Rounding = Narrowing::Rounding;
  constexpr int64_t one = int64_t{1} << doubles.mantissaBits;
  int64_t carry = narrowing.rounding == Rounding::Up        ? one - 1
                  : narrowing.rounding == Rounding::Nearest ? one / 2
                                                            : 0;
  Tensor rounded = bitcast(bitcast(abs(x), DType::I64) + exactInteger(carry), DType::F64);
  Tensor code = doubles.exponentOf(rounded) + scaleBias;
  if (!narrowing.saturates)
    return where((code < 0) | (code > scaleNaN), scaleNaN, code);
  return where(isNaN(x), scaleNaN, clip(code, 0, scaleNaN - 1));
}

} // namespace

bool isNarrowInteger(DType dtype) {
  return isNarrowSigned(dtype) || dtype == DType::U4 || dtype == DType::U2;
}

std::pair<double, double> integerRange(DType dtype) {
  double count = std::ldexp(1, static_cast<int>(bitsOf(dtype)));
  if (isSigned(dtype) || isNarrowSigned(dtype))
    return {-count / 2, count / 2 - 1};
  return {0, count - 1};
}

Tensor decodeNarrow(Tensor x) {
  DType dtype = x.dtype();
  if (!isNarrow(dtype))
    return x;
  if (!isNarrowInteger(dtype))
    return gather(constant(tableOf(dtype)), bitcast(x, DType::U8), 0);
  int64_t spare = 8 - bitsOf(dtype);
  Tensor bits = bitcast(x, DType::I8);
  return isNarrowSigned(dtype) ? shiftRight(shiftLeft(bits, spare), spare) : bits & (255 >> spare);
}

Tensor convertAny(Tensor x, DType dtype, const Narrowing &narrowing) {
  if (x.dtype() == dtype)
    return x;
  x = decodeNarrow(x);
  if (!isNarrow(dtype))
    return convert(x, dtype);
  Tensor code;
  if (isNarrowInteger(dtype))
    code = encodeInteger(x, dtype);
  else if (dtype == DType::F8E8M0)
    code = encodeScale(convert(x, DType::F64), narrowing);
  else
    code = encodeFloat(x, formatOf(dtype), narrowing);
  return bitcast(convert(code, DType::U8), dtype);
}

} // namespace tenon
