// A resize works on one axis at a time. Small tables say which inputs each output position takes.

#include "frontend/ops/Resize.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

using Filter = Sampling::Filter;
using Grid = Sampling::Grid;
using Rounding = Sampling::Rounding;

/// A scale as a fraction, so that a position that falls on a sample falls on it exactly.
struct Scale {
  Tensor numerator;
  Tensor denominator;

  Tensor value() const { return numerator / denominator; }
  Tensor undo(Tensor position) const { return position * denominator / numerator; }
};

/// Where each output lies on the input's axis.
Tensor positionsOn(Dim size, const ResizedAxis &axis, const Scale &scale, Grid grid) {
  DType dtype = scale.numerator.dtype();
  Tensor outputs = convert(iota(axis.size), dtype);
  Tensor span = fromDim(size - 1, dtype);
  Tensor steps = fromDim(max(axis.size - 1, 1), dtype);
  Tensor isSingle = holds(eq(axis.size, 1));
  switch (grid) {
  case Grid::HalfPixel:
    return scale.undo(outputs + 0.5) - 0.5;
  case Grid::HalfPixelSymmetric:
    return (fromDim(size, dtype) - scale.undo(fromDim(axis.size, dtype))) / 2 +
           scale.undo(outputs + 0.5) - 0.5;
  case Grid::PyTorchHalfPixel:
    return where(isSingle, 0, scale.undo(outputs + 0.5) - 0.5);
  case Grid::ShiftedByHalf:
    return scale.undo(outputs + 0.5);
  case Grid::AlignCorners:
    return outputs * span / steps;
  case Grid::Asymmetric:
    return scale.undo(outputs);
  case Grid::CropAndResize:
    break;
  }
  Tensor start = convert(axis.cropStart, dtype);
  Tensor extent = (convert(axis.cropEnd, dtype) - start) * span;
  return start * span + where(isSingle, extent / 2, outputs * extent / steps);
}

Tensor nearest(Tensor positions, const Scale &scale, Rounding rounding) {
  switch (rounding) {
  case Rounding::HalfDown:
    return ceil(positions - 0.5);
  case Rounding::HalfUp:
    return floor(positions + 0.5);
  case Rounding::Down:
    return floor(positions);
  case Rounding::Up:
    return ceil(positions);
  case Rounding::DownUnlessShrinking:
    break;
  }
  return where(scale.value() < 1, ceil(positions), floor(positions));
}

Tensor clampedIndices(Tensor positions, Dim size) {
  return clip(convert(positions, DType::I64), 0, fromDim(size - 1));
}

Tensor interpolate(Tensor x, int64_t axis, Tensor positions, const Scale &scale,
                   const Sampling &sampling) {
  Dim size = x.dim(axis);
  int64_t radius = sampling.filter == Filter::Cubic ? 2 : 1;
  // Antialiasing widens the filter by as much as the axis shrinks.
  Tensor narrowing = sampling.antialias ? minimum(scale.value(), 1) : scalar(1, DType::F64);
  Tensor reach = where(narrowing > 0, ceil(radius / narrowing), 1);
  Dim taps = 2 * bindSize(convert(reach, DType::I64));

  positions = unsqueeze(positions, 1);
  Tensor samples = floor(positions) + (1 - reach) + convert(iota(taps), DType::F64);
  Tensor distances = abs(samples - positions) * narrowing;
  Tensor weights = sampling.filter == Filter::Cubic
                       ? cubicWeight(distances, sampling.cubicCoefficient)
                       : maximum(1 - distances, 0);
  if (sampling.excludeOutside)
    weights = where((samples >= 0) & (samples < fromDim(size, DType::F64)), weights, 0);
  if (sampling.excludeOutside || sampling.antialias) {
    Tensor total = sum(weights, 1);
    weights = weights / where(equal(total, 0), 1, total);
  }
  weights = convert(weights, x.dtype());
  Tensor indices = clampedIndices(samples, size);

  return generate(replaced(x.shape(), axis, positions.dim(0)), [&](Index index) {
    return foldOver(Function::Add, taps, scalar(0, x.dtype()), [&](Index tap) {
      Dims entry{index[axis], tap[0]};
      Tensor weight = weights.at(entry);
      Tensor term = weight * x.at(replaced(index, axis, bind(indices.at(entry))));
      // Some taps of a widened filter lie outside it, and must not bring in a NaN.
      return sampling.antialias ? where(equal(weight, 0), 0, term) : term;
    });
  });
}

/// The scale of an axis, if it is a whole number.
std::optional<int64_t> wholeScale(Dim size, const ResizedAxis &axis) {
  if (size == Dim(0))
    return std::nullopt;
  Division ratio = dividePolynomials(axis.size, size);
  std::optional<int64_t> factor = ratio.quotient.constant();
  if (!factor || ratio.remainder != Dim(0))
    return std::nullopt;
  return !axis.scale || axis.scale.uniformValue() == static_cast<double>(*factor) ? factor
                                                                                  : std::nullopt;
}

/// Whether growing by a whole factor just repeats each element.
bool repeats(const Sampling &sampling) {
  Rounding rounding = sampling.rounding;
  if (sampling.filter != Filter::Nearest)
    return false;
  if (sampling.grid == Grid::Asymmetric)
    return rounding == Rounding::Down || rounding == Rounding::DownUnlessShrinking;
  return sampling.grid == Grid::HalfPixel &&
         (rounding == Rounding::HalfDown || rounding == Rounding::HalfUp);
}

bool changesNothing(Dim size, const ResizedAxis &axis, Grid grid) {
  return wholeScale(size, axis) == 1 &&
         (grid != Grid::CropAndResize ||
          (axis.cropStart.uniformValue() == 0.0 && axis.cropEnd.uniformValue() == 1.0));
}

} // namespace

Dim scaledSize(Dim size, Tensor scale) {
  // A scale with so few bits after the point gives a product that f32 does not round.
  constexpr int64_t denominator = 16;
  if (std::optional<double> value = scale.uniformValue()) {
    check(*value > 0 && *value <= INT32_MAX, "{0} cannot be a scale", *value);
    if (double numerator = *value * denominator; numerator == std::floor(numerator))
      return floorDiv(size * static_cast<int64_t>(numerator), denominator);
  } else {
    require(eq(bind(scale > 0), 1), "a scale is not positive");
  }
  return bindSize(convert(fromDim(size, scale.dtype()) * scale, DType::I64));
}

Tensor cubicWeight(Tensor distance, double coefficient) {
  Tensor near = ((coefficient + 2) * distance - (coefficient + 3)) * square(distance) + 1;
  Tensor far = (((distance - 5) * distance + 8) * distance - 4) * coefficient;
  return where(distance <= 1, near, where(distance < 2, far, 0));
}

Tensor resize(Tensor x, ArrayRef<ResizedAxis> axes, const Sampling &sampling) {
  SmallVector<ResizedAxis> changed;
  for (const ResizedAxis &axis : axes)
    if (!changesNothing(x.dim(axis.axis), axis, sampling.grid))
      changed.push_back(axis);
  if (changed.empty())
    return x;
  // A step along the last axis is the slowest, so it should be the one on the fewest elements.
  auto placeOf = [&](const ResizedAxis &axis) {
    return proves(le(axis.size, x.dim(axis.axis))) ? axis.axis : 2 * x.rank() - axis.axis;
  };
  llvm::sort(changed, [&](auto &a, auto &b) { return placeOf(a) < placeOf(b); });

  // Images stay channels-last, as the convolutions around them are, if they fill some lanes.
  constexpr int64_t fewestChannels = 4;
  bool isImage = x.rank() > 2 && !proves(lt(x.dim(1), fewestChannels)) &&
                 llvm::all_of(changed, [](auto &axis) { return axis.axis >= 2; });
  bool isNearest = sampling.filter == Filter::Nearest;
  Tensor result = isImage ? channelsLast(x) : x;
  if (!isNearest)
    result = toReal(result);

  Tensor isOutside;
  for (const ResizedAxis &resized : changed) {
    int64_t axis = resized.axis - isImage;
    Dim size = result.dim(axis);
    if (std::optional<int64_t> factor = wholeScale(size, resized); factor && repeats(sampling)) {
      result = repeatEach(result, axis, *factor);
      continue;
    }
    require(le(min(resized.size, 1), size), "an empty axis cannot be resized to {}", resized.size);
    // A nearest sample flips on the last bit, so a scale or a crop keeps its own precision.
    Tensor given = resized.cropStart ? widen(resized.cropStart) : resized.scale;
    DType dtype = isNearest && given && isFloat(given.dtype()) ? given.dtype() : DType::F64;
    Scale scale = resized.scale ? Scale{convert(resized.scale, dtype), scalar(1, dtype)}
                                : Scale{fromDim(resized.size, dtype), fromDim(size, dtype)};
    Tensor positions = positionsOn(size, resized, scale, sampling.grid);
    result = isNearest
                 ? gather(result,
                          clampedIndices(nearest(positions, scale, sampling.rounding), size), axis)
                 : interpolate(result, axis, positions, scale, sampling);
    if (sampling.grid == Grid::CropAndResize) {
      Tensor beyond =
          alignAt((positions < 0) | (positions > fromDim(size - 1, dtype)), axis, x.rank());
      isOutside = isOutside ? isOutside | beyond : beyond;
    }
  }
  if (isOutside)
    result = where(isOutside, sampling.extrapolation, result);
  if (!isNearest && !isFloat(x.dtype()))
    result = round(result);
  result = convert(result, x.dtype());
  return isImage ? channelsFirst(result) : result;
}

} // namespace tenon
