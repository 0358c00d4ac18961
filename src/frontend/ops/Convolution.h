/// Convolutions with their channels first, as source graphs have them. A bias may be absent.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// `x` is `[batch, channels, spatial...]`, and `weights` is `[filters, channels / groups,
/// taps...]`.
Tensor convolve(Tensor x, Tensor weights, Tensor bias, const Window &window, int64_t groups);

/// The gradient of `convolve`. `weights` is `[channels, filters / groups, taps...]`, and the
/// window's `low` and `high` are cropped from the full result; a negative one adds zeros.
Tensor convolveTransposed(Tensor x, Tensor weights, Tensor bias, const Window &window,
                          int64_t groups);

/// Adds up the blocks of `[batch, channels * product(block), places]` where the window puts them,
/// into `[batch, channels, image...]`.
Tensor overlapBlocks(Tensor columns, ArrayRef<Dim> image, ArrayRef<Dim> block,
                     const Window &window);

} // namespace tenon
