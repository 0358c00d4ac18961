/// torchvision's ops.

#include "frontend/ops/Detection.h"

#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/GridSample.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

Tensor keptBoxes(const Call &call) {
  Tensor scores = alignAt(widen(call.ranked(1, 1)), 2, 3);
  Tensor boxes = unsqueeze(withShape(widen(call.ranked(0, 2)), {scores.dim(2), 4}), 0);
  Tensor all = full(scores.shape(), 1, DType::Bool);
  return pick(suppressNonMaxima(boxes, scores, all, call.scalar(2, boxes.dtype()), scores.dim(2)),
              1, 2);
}

Tensor alignRegions(const Call &call) {
  return widened(call.ranked(0, 4), [&](Tensor x) {
    Tensor rows = withShape(convert(call.ranked(1, 2), x.dtype()), {call[1].dim(0), 5});
    Tensors corners = splitEvenly(slice(rows, 1, 1, 4) * call.real(2), 1, 2);
    Tensor boxes = call.flag(6) ? concat(corners, 1) - 0.5
                                : concat({corners[0], maximum(corners[1], corners[0] + 1)}, 1);
    Regions regions{boxes, convert(pick(rows, 1, 0), DType::I64), call.integer(3), call.integer(4)};
    check(regions.height > 0 && regions.width > 0, "the result must have positive sizes");
    return roiAlign(x, regions, std::max<int64_t>(call.integer(5), 0), /*takesMax=*/false);
  });
}

Tensor convolveDeformed(const Call &call) {
  for (size_t position : {5, 6, 9, 10, 11, 12})
    check(call.integer(position) >= 1 && call.integer(position) <= INT32_MAX,
          "strides, dilations and groups must be positive");
  Dims padding{call.dim(7), call.dim(8)};
  Window window{
      {call.integer(5), call.integer(6)}, {call.integer(9), call.integer(10)}, padding, padding};
  Tensor y = deformConvolve(call.ranked(0, 4), call.ranked(1, 4), call.ranked(2, 4),
                            call.flag(13) ? call.ranked(3, 4) : Tensor(), window, call.integer(11),
                            call.integer(12));
  return convert(affine(y, {}, perChannel(call[4], y)), call[0].dtype());
}

} // namespace

void addDetectionRules(Rules &rules) {
  rules.add("::torchvision.nms", keptBoxes);
  rules.add("::torchvision.roi_align", Strides::Contiguous, alignRegions);
  rules.add("::torchvision.deform_conv2d", Strides::Contiguous, convolveDeformed);
}

} // namespace tenon::aten
