/// TOSA has no bitcast. The exponent of a float is found by comparisons, and its mantissa by an
/// exact scaling.

#include "core/builder/Builder.h"
#include "exporters/Elementary.h"
#include "exporters/tosa/preparation/Expansions.h"

#include <cmath>

namespace tenon::tosa {
namespace {

using enum Function;

struct Format {
  int mantissaBits;
  int exponentBits;

  explicit Format(DType dtype)
      : mantissaBits(dtype == DType::F16    ? 10
                     : dtype == DType::BF16 ? 7
                                            : 23),
        exponentBits(dtype == DType::F16 ? 5 : 8) {}

  int leastExponent() const { return 2 - (1 << (exponentBits - 1)); }
  int unit() const { return 1 << mantissaBits; }
  int infinity() const { return ((1 << exponentBits) - 1) * unit(); }
};

/// As an i32, with the sign in all the bits above the float's own.
Tensor encode(Tensor x, Format format) {
  x = convert(x, DType::F32);
  Tensor size = abs(x);
  // The largest power of two that is no larger than `size`, but not below the least normal number.
  Tensor power = scalar(std::ldexp(1, format.leastExponent()), DType::F32);
  Tensor bits = scalar(0, DType::I32);
  for (int step = 1 << (format.exponentBits - 1); step > 0; step /= 2) {
    Tensor larger = step > INT8_MAX ? power * 0x1p64 * 0x1p64 : power * std::ldexp(1, step);
    power = where(larger <= size, larger, power);
    bits = where(larger <= size, bits + step * format.unit(), bits);
  }
  // The reciprocal of the largest power would be subnormal.
  Tensor factor = where(size < 1, scalar(1, DType::F32), 0.5);
  Tensor mantissa = size * factor * (1 / (power * factor)) * format.unit();
  bits = where(size < INFINITY, bits + convert(minimum(mantissa, 2 * format.unit()), DType::I32),
               where(equal(x, x), scalar(format.infinity(), DType::I32),
                     format.infinity() + format.unit() / 2));
  double sign = -std::ldexp(1, format.mantissaBits + format.exponentBits);
  return where(exporters::isNegative(x), bits | sign, bits);
}

Tensor decode(Tensor bits, Format format) {
  int count = 1 << format.exponentBits;
  Array powers = Array::zeros(DType::F32, count);
  for (int field : llvm::seq(count))
    powers.setReal(field, field + 1 == count
                              ? INFINITY
                              : std::ldexp(1, std::max(field - 1, 0) + format.leastExponent()));
  Tensor field = map(ShiftRight, {bits, format.mantissaBits}) & (count - 1);
  Tensor fraction = convert(bits & (format.unit() - 1), DType::F32) * (1.0 / format.unit());
  Tensor size = where(field > 0, fraction + 1, fraction) * gather(constant(powers), field, 0);
  size = where(equal(field, count - 1) & (fraction > 0), NAN, size);
  return where(bits < 0, -size, size);
}

DType signedLike(DType dtype) { return bytesOf(dtype) == 2 ? DType::I16 : DType::I32; }

} // namespace

Tensor floatBitcast(MapOp op) {
  Tensor x = tensorOf(op.getOperand(0));
  DType from = x.dtype(), to = dtypeOf(op);
  // Only the order of an f64 can be asked for, and that of its f32 serves.
  if (from == DType::F64)
    return convert(encode(x, Format(DType::F32)), to);
  Tensor bits =
      isFloat(from) ? encode(x, Format(from)) : convert(bitcast(x, signedLike(from)), DType::I32);
  return isFloat(to) ? convert(decode(bits, Format(to)), to)
                     : bitcast(convert(bits, signedLike(to)), to);
}

} // namespace tenon::tosa
