/// Small arrays, and their text, in which tests state what they expect.

#pragma once

#include "support/Array.h"
#include "support/Error.h"

namespace tenon::test {

inline Array floats(ArrayRef<int64_t> shape, ArrayRef<double> values) {
  return Array::ofReals(DType::F32, shape, values);
}
inline Array integers(ArrayRef<int64_t> shape, ArrayRef<int64_t> values) {
  return Array::ofIntegers(DType::I64, shape, values);
}

/// 0, 1, 2 and so on, in row-major order.
inline Array counting(ArrayRef<int64_t> shape, DType dtype = DType::F32) {
  Array array = Array::zeros(dtype, shape);
  for (int64_t index : llvm::seq(array.count()))
    array.setInteger(index, index);
  return array;
}

inline std::string textOfElement(const Array &array, int64_t index) {
  if (!isFloat(array.dtype()))
    return array.dtype() == DType::U64 ? std::to_string(array.get<uint64_t>(index))
                                       : std::to_string(array.integer(index));
  char text[32];
  std::snprintf(text, sizeof text, "%.9g", array.real(index));
  return std::isnan(array.real(index)) ? "nan" : text;
}

/// As `f32[1, 2] 0.5 3`.
inline std::string textOf(const Array &array) {
  std::string text = tenon::format("{0}{1}", array.dtype(), bracketed(array.shape()));
  for (int64_t index : llvm::seq(array.count()))
    text += " " + textOfElement(array, index);
  return text;
}

} // namespace tenon::test
