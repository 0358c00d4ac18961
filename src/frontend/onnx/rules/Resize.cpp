#include "frontend/ops/Resize.h"
#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

using Filter = Sampling::Filter;
using Grid = Sampling::Grid;
using Rounding = Sampling::Rounding;

Filter filterOf(const Node &node) {
  return node.choice<Filter>("mode", {{"nearest", Filter::Nearest},
                                      {"linear", Filter::Linear},
                                      {"bilinear", Filter::Linear},
                                      {"cubic", Filter::Cubic}});
}

Sampling samplingOf(const Node &node) {
  return {filterOf(node),
          node.choice<Grid>("coordinate_transformation_mode",
                            {{"half_pixel", Grid::HalfPixel},
                             {"half_pixel_symmetric", Grid::HalfPixelSymmetric},
                             {"pytorch_half_pixel", Grid::PyTorchHalfPixel},
                             {"tf_half_pixel_for_nn", Grid::ShiftedByHalf},
                             {"align_corners", Grid::AlignCorners},
                             {"asymmetric", Grid::Asymmetric},
                             {"tf_crop_and_resize", Grid::CropAndResize}}),
          node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::HalfDown},
                                                 {"round_prefer_ceil", Rounding::HalfUp},
                                                 {"floor", Rounding::Down},
                                                 {"ceil", Rounding::Up}}),
          node.real("cubic_coeff_a", -0.75),
          node.flag("antialias"),
          node.flag("exclude_outside"),
          node.real("extrapolation_value", 0)};
}

/// Older opsets pass an empty tensor for an input that they omit.
Tensor givenInput(const Node &node, size_t position) {
  Tensor input = node.optional(position);
  return input && !proves(eq(input.count(), 0)) ? input : Tensor();
}

SmallVector<ResizedAxis> byScales(Tensor x, ArrayRef<int64_t> axes, Tensor scales) {
  check(isFloat(scales.dtype()), "its scales must be floats");
  scales = listOf(scales, axes.size(), "scales");
  SmallVector<ResizedAxis> resized;
  for (auto [position, axis] : llvm::enumerate(axes)) {
    Tensor scale = pick(scales, 0, position);
    resized.push_back({axis, scaledSize(x.dim(axis), scale), scale});
  }
  return resized;
}

SmallVector<ResizedAxis> bySizes(const Node &node, ArrayRef<int64_t> axes, Tensor sizes) {
  SmallVector<ResizedAxis> resized;
  Dims targets = bindAll(listOf(sizes, axes.size(), "sizes"));
  for (auto [axis, size] : llvm::zip(axes, targets)) {
    require(ge(size, 0), "the sizes {} cannot be negative", targets);
    resized.push_back({axis, size});
  }
  auto policy = node.choice<std::optional<Function>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", Function::Min}, {"not_smaller", Function::Max}});
  if (!policy)
    return resized;

  auto sizeOf = [&](const ResizedAxis &axis) {
    return fromDim(node[0].dim(axis.axis), DType::F64);
  };
  Tensor scale;
  for (const ResizedAxis &axis : resized) {
    Tensor ratio = fromDim(axis.size, DType::F64) / sizeOf(axis);
    scale = scale ? map(*policy, {scale, ratio}) : ratio;
  }
  for (ResizedAxis &axis : resized)
    axis = {axis.axis, bindSize(convert(sizeOf(axis) * scale + 0.5, DType::I64)), scale};
  return resized;
}

/// Upsample, and Resize in opset 10.
Tensor upsample(const Node &node) {
  Tensor x = node[0];
  Reals written = node.reals("scales");
  Tensor scales = written.empty()
                      ? node[1]
                      : constant(Array::ofReals(DType::F32, std::ssize(written), written));
  return resize(x, byScales(x, axisRange(0, x.rank()), scales),
                {filterOf(node), Grid::Asymmetric, Rounding::DownUnlessShrinking});
}

Tensor resizeRule(const Node &node) {
  if (node.opset < 11)
    return upsample(node);
  Tensor x = node[0];
  Sampling sampling = samplingOf(node);
  // The policy is for sizes alone, and the region for a crop.
  node.ignore({"keep_aspect_ratio_policy"});
  node.ignoreInputs({1});
  Axes axes = normalizeAxes(node.integers("axes"), x.rank());
  if (axes.empty())
    axes = axisRange(0, x.rank());
  Tensor scales = givenInput(node, 2);
  Tensor sizes = givenInput(node, 3);
  check(scales || sizes, "it has neither scales nor sizes");
  if (scales && sizes && equalOnPath(sizes.count(), 0))
    sizes = {};
  if (scales && sizes)
    require(eq(scales.count(), 0), "it has both scales and sizes");
  SmallVector<ResizedAxis> resized = sizes ? bySizes(node, axes, sizes) : byScales(x, axes, scales);

  if (sampling.grid == Grid::CropAndResize) {
    Tensor region = listOf(node[1], 2 * axes.size(), "entries in its region");
    for (auto [position, axis] : llvm::enumerate(resized)) {
      axis.cropStart = pick(region, 0, position);
      axis.cropEnd = pick(region, 0, axes.size() + position);
    }
  }
  return resize(x, resized, sampling);
}

} // namespace

void addResizeRules(Rules &rules) {
  rules.add("Resize", resizeRule).sizeInputs = {3};
  rules.add("Upsample", upsample);
}

} // namespace tenon::onnx
