#pragma once

#include "core/Tensor.h"

namespace tenon {

/// How a resize samples its input. ONNX's Resize defines each choice.
struct Sampling {
  enum class Filter : uint8_t { Nearest, Linear, Cubic };
  enum class Grid : uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    /// As `HalfPixel`, but a single output samples position 0.
    PyTorchHalfPixel,
    /// `(x + 0.5) / scale`
    ShiftedByHalf,
    AlignCorners,
    Asymmetric,
    CropAndResize,
  };
  enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, DownUnlessShrinking };

  Filter filter = Filter::Nearest;
  Grid grid = Grid::HalfPixel;
  Rounding rounding = Rounding::HalfDown;
  double cubicCoefficient = -0.75;
  bool antialias = false;
  bool excludeOutside = false;
  /// What `CropAndResize` gives outside the input.
  double extrapolation = 0;
};

struct ResizedAxis {
  int64_t axis;
  Dim size;
  /// A float scalar. If it is absent, the scale is the ratio of the sizes.
  Tensor scale;
  /// For `CropAndResize`: float scalars, where 0 is the first position and 1 the last.
  Tensor cropStart;
  Tensor cropEnd;
};

/// `floor(size * scale)`, as an exact expression where the scale is a simple constant.
Dim scaledSize(Dim size, Tensor scale);

/// The weight of a sample at `distance`, in Keys's cubic convolution.
Tensor cubicWeight(Tensor distance, double coefficient);

Tensor resize(Tensor x, ArrayRef<ResizedAxis> axes, const Sampling &sampling);

} // namespace tenon
