#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Detection.h"
#include "frontend/ops/GridSample.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

using Filter = Sampling::Filter;

Tensor gridSample(const Node &node) {
  bool alignsCorners = node.flag("align_corners");
  auto filter = node.choice<Filter>("mode", {{"linear", Filter::Linear},
                                             {"bilinear", Filter::Linear},
                                             {"nearest", Filter::Nearest},
                                             {"cubic", Filter::Cubic},
                                             {"bicubic", Filter::Cubic}});
  auto outside = node.choice<Outside>(
      "padding_mode",
      {{"zeros", Outside::Zeros},
       {"border", Outside::Border},
       {"reflection", alignsCorners ? Outside::ReflectAtCentre : Outside::ReflectAtSide}});

  return sampleOnGrid(node[0], node[1], filter, outside, alignsCorners);
}

Tensor gridOfMatrices(const Node &node) {
  return affineGrid(node[0], bindAll(listOnPath(node[1], node.mostRank())),
                    node.flag("align_corners"));
}

Tensor roiAlignRule(const Node &node) {
  Tensor x = widen(node.ranked(0, 4));
  Tensor boxes = withShape(convert(node[1], x.dtype()), {node[1].dim(0), 4});
  boxes = boxes * node.real("spatial_scale", 1);
  if ((node.opset >= 16 || node.has("coordinate_transformation_mode")) &&
      node.choice<bool>("coordinate_transformation_mode",
                        {{"half_pixel", true}, {"output_half_pixel", false}})) {
    boxes = boxes - 0.5;
  } else {
    Tensors corners = splitEvenly(boxes, 1, 2);
    boxes = concat({corners[0], maximum(corners[1], corners[0] + 1)}, 1);
  }
  Regions regions{boxes, withShape(node[2], boxes.dim(0)), node.positive("output_height", 1),
                  node.positive("output_width", 1)};
  return convert(roiAlign(x, regions, node.integer("sampling_ratio", 0),
                          node.choice<bool>("mode", {{"avg", false}, {"max", true}})),
                 node[0].dtype());
}

Tensor maxRoiPool(const Node &node) {
  Tensor x = widen(node.ranked(0, 4));
  Tensor rows = withShape(convert(node[1], x.dtype()), {node[1].dim(0), 5});
  Tensor boxes = slice(rows, 1, 1, 4) * node.real("spatial_scale", 1);
  Sizes bins = node.integers("pooled_shape", 2, 0);
  check(bins[0] > 0 && bins[1] > 0, "'pooled_shape' must have two positive sizes");
  Regions regions{sign(boxes) * floor(abs(boxes) + 0.5), convert(pick(rows, 1, 0), DType::I64),
                  bins[0], bins[1]};
  return convert(roiMaxPool(x, regions), node[0].dtype());
}

Tensor nonMaxSuppression(const Node &node) {
  Tensor scores = node.ranked(1, 3);
  Tensor boxes = withShape(node[0], {scores.dim(0), scores.dim(2), 4});
  if (node.flag("center_point_box")) {
    Tensors halves = splitEvenly(boxes, 2, 2);
    boxes = concat({halves[0] - halves[1] / 2, halves[0] + halves[1] / 2}, 2);
  }
  Tensor eligible =
      node.optional(4) ? scores > node.scalar(4) : full(scores.shape(), 1, DType::Bool);
  return suppressNonMaxima(boxes, scores, eligible,
                           node.optional(3) ? node.scalar(3) : scalar(0, boxes.dtype()),
                           node.optional(2) ? bind(node.scalar(2)) : 0);
}

} // namespace

void addSamplingRules(Rules &rules) {
  rules.add("GridSample", gridSample);
  rules.add("AffineGrid", gridOfMatrices).sizeInputs = {1};
  rules.add("RoiAlign", roiAlignRule);
  rules.add("MaxRoiPool", maxRoiPool);
  rules.add("NonMaxSuppression", nonMaxSuppression);
}

} // namespace tenon::onnx
