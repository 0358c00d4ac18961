/// Pooling over `[batch, channels, spatial...]`.

#pragma once

#include "core/Tensor.h"

namespace tenon {

Dims spatialSizes(Tensor x);

struct Pool {
  Sizes taps;
  Window window;
  /// Whether a last window may reach beyond the padding, if it starts before the input's end.
  bool ceilMode = false;

  /// How many places the window takes on an input of the spatial `sizes`.
  Dims positions(ArrayRef<Dim> sizes) const;
  /// The input's position under a tap of the window at `position`. It may lie in the padding.
  Dims source(Index position, Index tap) const;
};

Tensor maxPool(Tensor x, const Pool &pool);
/// The position of each maximum among the spatial positions of its channel, in row-major order or
/// else in column-major order. It is that of the first of the largest, or of the last NaN.
Tensor maxPoolPositions(Tensor x, const Pool &pool, bool columnMajor);
Tensor sumPool(Tensor x, const Pool &pool);
Tensor averagePool(Tensor x, const Pool &pool, bool countPadding);

} // namespace tenon
