#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Elements.h"

#include <bit>

namespace tenon::arrays {
namespace {

// `Array::real` and `Array::setReal` define these four. They are too slow for a model's weights.

float widenBF16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

float widenF16(uint16_t bits) {
  uint32_t magnitude = bits & 0x7fff;
  uint32_t rebias = (magnitude >= 0x7c00 ? 255 - 31 : 127 - 15) << 23;
  float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
                                  : std::bit_cast<float>((magnitude << 13) + rebias);
  return bits >> 15 ? -value : value;
}

/// Drops the `count` lowest bits, rounding to nearest and ties to even.
uint32_t roundOff(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint16_t narrowToBF16(float value) {
  uint32_t bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : roundOff(bits, 16);
}

uint16_t narrowToF16(float value) {
  float magnitude = std::abs(value);
  uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!(magnitude < 0x1p16f))
    return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  // The last place of 0.5f is that of a subnormal f16, so the sum does the rounding.
  if (magnitude < 0x1p-14f)
    return sign | (std::bit_cast<uint32_t>(magnitude + 0.5f) - std::bit_cast<uint32_t>(0.5f));
  return sign | roundOff(std::bit_cast<uint32_t>(magnitude) - ((127 - 15) << 23), 13);
}

/// Converts with a C++ cast, which rounds once.
template <typename Float> Array toFloat(const Array &x, DType dtype) {
  return withElementType(x.dtype(), [&]<typename T>(T) {
    return mapElements<T>(x, dtype, [](T value) { return static_cast<Float>(value); });
  });
}

/// As `Array::setReal`.
template <typename Byte> Array floatsToBytes(const Array &x, DType dtype) {
  return mapElements<float>(x, dtype, [](float value) {
    using Limits = std::numeric_limits<Byte>;
    return static_cast<Byte>(
        std::isnan(value) ? 0 : std::clamp<float>(value, Limits::min(), Limits::max()));
  });
}

} // namespace

Array convert(const Array &x, DType dtype) {
  DType from = x.dtype();
  if (from == dtype)
    return x;
  if (from == DType::F16)
    return convert(mapElements<uint16_t>(x, DType::F32, [](auto a) { return widenF16(a); }), dtype);
  if (from == DType::BF16)
    return convert(mapElements<uint16_t>(x, DType::F32, [](auto a) { return widenBF16(a); }),
                   dtype);
  if (from == DType::F32 && dtype == DType::F16)
    return mapElements<float>(x, dtype, [](float a) { return narrowToF16(a); });
  if (from == DType::F32 && dtype == DType::BF16)
    return mapElements<float>(x, dtype, [](float a) { return narrowToBF16(a); });
  if (from == DType::F32 && dtype == DType::U8)
    return floatsToBytes<uint8_t>(x, dtype);
  if (from == DType::F32 && dtype == DType::I8)
    return floatsToBytes<int8_t>(x, dtype);
  if (dtype == DType::F32)
    return toFloat<float>(x, dtype);
  if (dtype == DType::F64)
    return toFloat<double>(x, dtype);

  Array result = Array::zeros(dtype, x.shape());
  bool isReal = isFloat(from) || isFloat(dtype);
  for (int64_t index : llvm::seq(x.count()))
    isReal ? result.setReal(index, x.real(index)) : result.setInteger(index, x.integer(index));
  return result;
}

} // namespace tenon::arrays
