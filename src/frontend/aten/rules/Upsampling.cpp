#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Resize.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

using Filter = Sampling::Filter;

/// The sizes are the argument at 1. The scales start at `scalesPosition`: one for each axis, or
/// else a list of them, and then the sizes may be `None`.
SmallVector<ResizedAxis> resizedAxes(const Call &call, int64_t rank, size_t scalesPosition) {
  Tensor x = call.ranked(0, rank + 2);
  bool isList = call.value(scalesPosition).isList();
  Values scales = isList ? call.value(scalesPosition).list().items : Values();
  for (int64_t axis : llvm::seq(isList ? 0 : rank))
    scales.push_back(call.value(scalesPosition + axis));
  check(std::ssize(scales) == rank && (!call.has(1) || std::ssize(call.dims(1)) == rank),
        "it needs a size or a scale for each of {0} axes", rank);

  SmallVector<ResizedAxis> axes;
  for (auto [axis, given] : llvm::enumerate(scales)) {
    Tensor scale = given.isNone() ? Tensor() : convert(reshape(given.tensor(), {}), DType::F64);
    check(call.has(1) || scale, "it needs sizes or scales");
    Dim size = call.has(1) ? call.dims(1)[axis] : scaledSize(x.dim(2 + axis), scale);
    // A scale that is not positive stands for none.
    if (scale && scale.uniformValue().value_or(1) <= 0)
      scale = {};
    axes.push_back({static_cast<int64_t>(2 + axis), size, scale});
  }
  return axes;
}

/// PyTorch finds a nearest sample in f32, and its last bit decides.
Tensor nearest(const Call &call, int64_t rank, bool isExact) {
  SmallVector<ResizedAxis> axes = resizedAxes(call, rank, 2);
  Tensor x = channelsLast(call[0]);
  for (const ResizedAxis &resized : axes) {
    int64_t axis = resized.axis - 1;
    Dim size = x.dim(axis);
    const int64_t powersOfTwo[] = {1, 2, 4, 8};
    const int64_t *factor = llvm::find_if(powersOfTwo, [&](int64_t times) {
      return resized.size == size * times &&
             (!resized.scale || resized.scale.uniformValue() == static_cast<double>(times));
    });
    if (factor != std::end(powersOfTwo)) {
      x = repeatEach(x, axis, *factor);
      continue;
    }
    Tensor step = fromDim(size, DType::F32) / fromDim(resized.size, DType::F32);
    if (resized.scale)
      step = convert(1 / resized.scale, DType::F32);
    Tensor outputs = convert(iota(resized.size), DType::F32);
    Tensor sources = convert((isExact ? outputs + 0.5 : outputs) * step, DType::I64);
    x = gather(x, minimum(sources, fromDim(size - 1)), axis);
  }
  return channelsFirst(x);
}

Tensor filtered(const Call &call, int64_t rank, Filter filter, bool antialias) {
  bool alignsCorners = call.flag(2);
  check(!antialias || !alignsCorners, "antialiasing is not supported with align_corners");
  SmallVector<ResizedAxis> axes = resizedAxes(call, rank, 3);
  for (ResizedAxis &resized : axes) {
    // An axis that keeps its size is copied, whatever its scale.
    Tensor isSame = holds(eq(resized.size, call[0].dim(resized.axis)));
    if (alignsCorners)
      resized.scale = {};
    else if (resized.scale && (filter == Filter::Linear || antialias))
      resized.scale = where(isSame, 1, resized.scale);
  }
  Sampling sampling{.filter = filter,
                    .grid =
                        alignsCorners ? Sampling::Grid::AlignCorners : Sampling::Grid::HalfPixel,
                    .cubicCoefficient = antialias ? -0.5 : -0.75,
                    .antialias = antialias,
                    .excludeOutside = antialias};
  Tensor x = call[0];
  if (x.dtype() != DType::U8)
    return resize(x, axes, sampling);
  // PyTorch resizes the width first, and rounds and clamps to bytes after each axis.
  for (const ResizedAxis &resized : llvm::reverse(axes))
    x = convert(resize(convert(x, DType::F32), resized, sampling) + 0.5, DType::U8);
  return x;
}

} // namespace

void addUpsamplingRules(Rules &rules) {
  for (int64_t rank : {1, 2, 3}) {
    rules.add(format("upsample_nearest{0}d upsample_nearest{0}d.vec", rank),
              [=](const Call &call) { return nearest(call, rank, false); });
    rules.add(format("_upsample_nearest_exact{0}d _upsample_nearest_exact{0}d.vec", rank),
              [=](const Call &call) { return nearest(call, rank, true); });
  }
  auto add = [&](StringRef name, int64_t rank, Filter filter, bool antialias = false) {
    rules.add(format("{0} {0}.vec", name),
              [=](const Call &call) { return filtered(call, rank, filter, antialias); });
  };
  add("upsample_linear1d", 1, Filter::Linear);
  add("upsample_bilinear2d", 2, Filter::Linear);
  add("upsample_trilinear3d", 3, Filter::Linear);
  add("upsample_bicubic2d", 2, Filter::Cubic);
  add("_upsample_bilinear2d_aa", 2, Filter::Linear, /*antialias=*/true);
  add("_upsample_bicubic2d_aa", 2, Filter::Cubic, /*antialias=*/true);
}

} // namespace tenon::aten
