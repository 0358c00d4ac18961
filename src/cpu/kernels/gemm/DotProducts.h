/// A product of few rows as dot products: the lanes run along the depth, so both operands are read
/// where they lie.

#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

struct DotProducts {
  /// A pointer to each row's run of floats.
  Val rows;
  Val height;
  /// The run of the first column, and the elements from each to the next.
  Val columns;
  Val columnStride;
  Val width;
  /// Each row has room for a multiple of four columns.
  Val sums;
  Val sumStride;
};

/// The runs have `depth` elements, which in a column are of `dtype`: f32, f16 or bf16. While it
/// works, it prefetches what follows the columns.
void emitDotProducts(EmitContext &context, const DotProducts &operands, int64_t depth, DType dtype);

} // namespace tenon::cpu
