#include "support/Array.h"

#include "support/Error.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <cmath>
#include <sys/mman.h>

namespace tenon {
namespace {

double widenF16(uint16_t bits) {
  int exponent = bits >> 10 & 31;
  int fraction = bits & 1023;
  double magnitude = exponent == 0    ? std::ldexp(fraction, -24)
                     : exponent != 31 ? std::ldexp(fraction + 1024, exponent - 25)
                     : fraction == 0  ? INFINITY
                                      : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

uint16_t narrow(double value, const llvm::fltSemantics &semantics) {
  llvm::APFloat result(value);
  bool inexact = false;
  result.convert(semantics, llvm::APFloat::rmNearestTiesToEven, &inexact);
  return static_cast<uint16_t>(result.bitcastToAPInt().getZExtValue());
}

int64_t saturate(double value, DType type) {
  int bits = static_cast<int>(bytesOf(type)) * 8;
  if (std::isnan(value))
    return 0;
  if (!isSigned(type)) {
    if (value >= std::ldexp(1, bits))
      return -1;
    return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  }
  double limit = std::ldexp(1, bits - 1);
  if (value >= limit)
    return llvm::maxIntN(bits);
  return value <= -limit ? llvm::minIntN(bits) : static_cast<int64_t>(value);
}

/// Faulting in small pages takes several times as long as packing a weight into them.
void preferHugePages(void *memory, int64_t bytes) {
  constexpr uint64_t hugePage = 2 << 20;
  auto start = reinterpret_cast<uintptr_t>(memory);
  uint64_t first = llvm::alignTo(start, hugePage), end = llvm::alignDown(start + bytes, hugePage);
  if (first < end)
    madvise(reinterpret_cast<void *>(first), end - first, MADV_HUGEPAGE);
}

} // namespace

int64_t countOf(ArrayRef<int64_t> sizes) {
  // Leaves room to multiply by an element's size.
  constexpr int64_t largestCount = INT64_MAX / 16;
  if (llvm::any_of(sizes, [](int64_t size) { return size < 0; }))
    fail("the shape {0} has a negative size", bracketed(sizes));
  if (llvm::is_contained(sizes, 0))
    return 0;
  int64_t count = 1;
  for (int64_t size : sizes)
    if (llvm::MulOverflow(count, size, count) || count > largestCount)
      fail("the shape {0} has too many elements", bracketed(sizes));
  return count;
}

Array Array::zeros(DType dtype, ArrayRef<int64_t> shape) {
  int64_t bytes = countOf(shape) * bytesOf(dtype);
  std::shared_ptr<void> memory(std::calloc(std::max<int64_t>(bytes, 1), 1), std::free);
  if (!memory)
    fail("there is not enough memory for a tensor {0}{1}", dtype, bracketed(shape));
  preferHugePages(memory.get(), bytes);
  return borrow(dtype, shape, memory.get(), memory);
}

Array Array::borrow(DType dtype, ArrayRef<int64_t> shape, const void *data,
                    std::shared_ptr<const void> owner) {
  Array array;
  array.type = dtype;
  array.sizes.assign(shape.begin(), shape.end());
  array.elements = countOf(shape);
  array.start = static_cast<const char *>(data);
  array.owner = std::move(owner);
  return array;
}

Array Array::ofIntegers(DType dtype, ArrayRef<int64_t> shape, ArrayRef<int64_t> values) {
  Array array = zeros(dtype, shape);
  assert(array.count() == std::ssize(values));
  for (int64_t index : llvm::seq(array.count()))
    array.setInteger(index, values[index]);
  return array;
}

Array Array::ofReals(DType dtype, ArrayRef<int64_t> shape, ArrayRef<double> values) {
  Array array = zeros(dtype, shape);
  assert(array.count() == std::ssize(values));
  for (int64_t index : llvm::seq(array.count()))
    array.setReal(index, values[index]);
  return array;
}

Array Array::viewed(DType dtype, ArrayRef<int64_t> shape) const {
  Array array = borrow(dtype, shape, start, owner);
  assert(array.bytes() == bytes());
  return array;
}

int64_t Array::integer(int64_t index) const {
  switch (type) {
  case DType::Bool:
    return get<uint8_t>(index) != 0;
  case DType::I8:
    return get<int8_t>(index);
  case DType::U8:
    return get<uint8_t>(index);
  case DType::I16:
    return get<int16_t>(index);
  case DType::U16:
    return get<uint16_t>(index);
  case DType::I32:
    return get<int32_t>(index);
  case DType::U32:
    return get<uint32_t>(index);
  case DType::I64:
  case DType::U64:
    return get<int64_t>(index);
  default:
    check(isNarrow(type), "expected integers, and found {0}", type);
    return get<uint8_t>(index);
  }
}

double Array::real(int64_t index) const {
  switch (type) {
  case DType::F32:
    return get<float>(index);
  case DType::F64:
    return get<double>(index);
  case DType::F16:
    return widenF16(get<uint16_t>(index));
  case DType::BF16:
    return std::bit_cast<float>(uint32_t{get<uint16_t>(index)} << 16);
  case DType::U64:
    return static_cast<double>(get<uint64_t>(index));
  default:
    return static_cast<double>(integer(index));
  }
}

void Array::setInteger(int64_t index, int64_t value) {
  if (type == DType::F32)
    return set(index, static_cast<float>(value));
  if (isFloat(type))
    return setReal(index, static_cast<double>(value));
  if (type == DType::Bool)
    value = value != 0;
  int64_t size = bytesOf(type);
  std::memcpy(mutableData() + index * size, &value, size);
}

void Array::setReal(int64_t index, double value) {
  switch (type) {
  case DType::F32:
    return set(index, static_cast<float>(value));
  case DType::F64:
    return set(index, value);
  case DType::F16:
    return set(index, narrow(value, llvm::APFloat::IEEEhalf()));
  case DType::BF16:
    return set(index, narrow(value, llvm::APFloat::BFloat()));
  case DType::Bool:
    return setInteger(index, value != 0);
  default:
    return setInteger(index, saturate(value, type));
  }
}

} // namespace tenon
