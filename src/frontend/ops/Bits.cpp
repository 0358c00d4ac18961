#include "frontend/ops/Bits.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Quantization.h"
#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

DType unsignedLike(DType dtype) {
  int64_t bytes = bytesOf(dtype);
  return bytes == 1 ? DType::U8 : bytes == 2 ? DType::U16 : bytes == 4 ? DType::U32 : DType::U64;
}

/// Both dtypes are unsigned, and `dtype` is the wider.
Tensor joinIntoWords(Tensor parts, DType dtype) {
  int64_t ratio = bytesOf(dtype) / bytesOf(parts.dtype());
  Dim count = divideEvenly(parts.dim(-1), ratio, "the last axis");
  Tensor words = convert(slice(parts, -1, 0, count, ratio), dtype);
  for (int64_t place : llvm::seq<int64_t>(1, ratio))
    words = words | shiftLeft(convert(slice(parts, -1, place, count, ratio), dtype),
                              place * bitsOf(parts.dtype()));
  return words;
}

} // namespace

Tensor reinterpretBits(Tensor x, DType dtype) {
  if (x.dtype() == DType::Bool)
    return reinterpretBits(convert(x, DType::U8), dtype);
  if (dtype == DType::Bool)
    return convert(reinterpretBits(x, DType::U8), dtype);
  if (bytesOf(x.dtype()) == bytesOf(dtype))
    return bitcast(x, dtype);
  check(x.rank() > 0, "a scalar of {0} cannot be read as {1}, which has another width", x.dtype(),
        dtype);
  Tensor bits = bitcast(x, unsignedLike(x.dtype()));
  DType target = unsignedLike(dtype);
  int64_t parts = bytesOf(x.dtype()) / bytesOf(dtype);
  return bitcast(parts == 0 ? joinIntoWords(bits, target)
                            : convert(unpackBits(bits, bitsOf(target), x.dim(-1) * parts), target),
                 dtype);
}

Tensor hasSignBit(Tensor x) {
  return (x.dtype() == DType::F64 ? bitcast(x, DType::I64)
                                  : bitcast(convert(x, DType::F32), DType::I32)) < 0;
}

} // namespace tenon
