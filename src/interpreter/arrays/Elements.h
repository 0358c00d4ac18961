#pragma once

#include "support/Array.h"
#include "support/Error.h"

#include <cmath>

namespace tenon::arrays {

/// Calls `visit` with a value of the C++ type that holds `dtype`. The halves have none.
template <typename Visit> Array withElementType(DType dtype, Visit visit) {
  switch (dtype) {
  case DType::F32:
    return visit(float{});
  case DType::F64:
    return visit(double{});
  case DType::I8:
    return visit(int8_t{});
  case DType::I16:
    return visit(int16_t{});
  case DType::I32:
    return visit(int32_t{});
  case DType::I64:
    return visit(int64_t{});
  case DType::Bool:
  case DType::U8:
    return visit(uint8_t{});
  case DType::U16:
    return visit(uint16_t{});
  case DType::U32:
    return visit(uint32_t{});
  case DType::U64:
    return visit(uint64_t{});
  default:
    fail<InternalError>("{0} must be widened first", dtype);
  }
}

/// An element of bytes that may not be aligned.
template <typename T> T readElement(const char *data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

/// The array whose element at each flat index is `element(index)`.
template <typename Element> Array tabulate(DType dtype, ArrayRef<int64_t> shape, Element element) {
  Array result = Array::zeros(dtype, shape);
  using T = decltype(element(0));
  assert(bytesOf(dtype) == sizeof(T));
  T *elements = reinterpret_cast<T *>(result.mutableData());
  for (int64_t index = 0, count = result.count(); index < count; ++index)
    elements[index] = element(index);
  return result;
}

/// `function` of each element of `x`, which holds `T`.
template <typename T, typename Scalar>
Array mapElements(const Array &x, DType dtype, Scalar function) {
  return tabulate(dtype, x.shape(), [function, data = x.data()](int64_t index) {
    return function(readElement<T>(data, index));
  });
}

template <typename T> T smallerOf(T a, T b) { return a < b || std::isnan(a) ? a : b; }
template <typename T> T largerOf(T a, T b) { return a > b || std::isnan(a) ? a : b; }

} // namespace tenon::arrays
