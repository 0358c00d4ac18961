/// Ops on boxes in images.

#pragma once

#include "core/Tensor.h"

namespace tenon {

/// Boxes in `[batch, channels, height, width]`, each to be pooled to `height` by `width` bins.
struct Regions {
  /// `[count, 4]`, as left, top, right and bottom, in elements.
  Tensor boxes;
  /// The position of each box's image in the batch.
  Tensor images;
  int64_t height;
  int64_t width;
};

/// Takes `samples` bilinear samples along each side of a bin or, if that is 0, one for each
/// element. It averages them, or else takes the largest of their weighted terms.
Tensor roiAlign(Tensor x, const Regions &regions, int64_t samples, bool takesMax);
/// The largest element in each bin. The boxes have whole corners, and include their far sides.
Tensor roiMaxPool(Tensor x, const Regions &regions);

/// Takes the best box of each class, drops those that overlap it by more than `overlapLimit`, and
/// repeats, at most `most` times. `corners` is `[batch, boxes, 4]`, with two opposite corners each;
/// `scores` and the boolean `eligible` are `[batch, classes, boxes]`. Gives `[count, 3]` indices.
Tensor suppressNonMaxima(Tensor corners, Tensor scores, Tensor eligible, Tensor overlapLimit,
                         Dim most);

} // namespace tenon
