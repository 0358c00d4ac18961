#pragma once

#include "cpu/kernels/BodyEmitter.h"

namespace tenon::cpu {

/// A right operand that is one large matrix of a known size, and is not packed: in practice, a
/// weight that is an input. One of its strides is 1.
struct WeightInPlace {
  LoadOp load;
  DType dtype;
  /// The indices of the kernel, and their extents.
  Dim step, column;
  int64_t depth, columns;
  /// In elements.
  int64_t stepStride, columnStride;

  static std::optional<WeightInPlace> of(GenerateOp kernel, const Facts &facts);

  /// The element may lie outside the matrix, for a prefetch. It leaves `step` at 0.
  Val at(BodyEmitter &body, Val atStep, Val atColumn) const;
};

/// `lanes` floats from elements of `dtype`. Those from `count` on are not read, and are 0.
Val loadWidened(Val pointer, DType dtype, int64_t lanes, int64_t count);

} // namespace tenon::cpu
