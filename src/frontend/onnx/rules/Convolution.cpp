#include "frontend/ops/Convolution.h"
#include "frontend/onnx/Paths.h"
#include "frontend/onnx/Rules.h"
#include "frontend/onnx/Windows.h"
#include "frontend/ops/GridSample.h"
#include "frontend/ops/Normalization.h"
#include "frontend/ops/Shapes.h"

namespace tenon::onnx {
namespace {

Tensor conv(const Node &node) {
  Window window = convolutionWindow(node, node[0], node[1]);
  return convolve(node[0], node[1], node.optional(2), window, node.positive("group", 1));
}

Tensor convTranspose(const Node &node) {
  Tensor x = node[0];
  Dims taps = tapsOf(node, x, node[1]);
  int64_t rank = std::ssize(taps);
  Window window = writtenWindow(node, rank);
  AutoPad mode = autoPadOf(node);
  Sizes extra = node.integers("output_padding", rank, 0);
  Sizes wanted = node.integers("output_shape");
  check(wanted.empty() || std::ssize(wanted) == rank || std::ssize(wanted) == x.rank(),
        "'output_shape' has {0} entries for {1} spatial axes", wanted.size(), rank);

  for (int64_t axis : llvm::seq(rank)) {
    Dim size = x.dim(2 + axis);
    int64_t stride = window.strides[axis];
    if (!wanted.empty() || mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
      Dim whole = (size - 1) * stride + (taps[axis] - 1) * window.dilations[axis] + 1 + extra[axis];
      Dim total = whole - (wanted.empty() ? size * stride : ArrayRef(wanted).take_back(rank)[axis]);
      Dim half = mode == AutoPad::SameUpper ? floorDiv(total, 2) : ceilDiv(total, 2);
      window.low[axis] = simplify(max(half, 0));
      window.high[axis] = total - window.low[axis];
    } else if (mode == AutoPad::Valid) {
      window.low[axis] = window.high[axis] = 0;
    }
  }
  if (wanted.empty())
    checkPads(node, window);
  for (auto [high, added] : llvm::zip(window.high, extra))
    high = high - added;
  return convolveTransposed(x, node[1], node.optional(2), window, node.positive("group", 1));
}

Tensor deformConv(const Node &node) {
  Window window = writtenWindow(node, std::ssize(tapsOf(node, node[0], node[1])));
  Tensor y = deformConvolve(node[0], node[1], node[2], node.optional(4), window,
                            node.positive("group", 1), node.positive("offset_group", 1));
  return convert(affine(y, {}, node.optional(3) ? perChannel(node[3], y) : Tensor()),
                 node[0].dtype());
}

Tensor col2Im(const Node &node) {
  Dims image = bindAll(listOnPath(node[1], node.mostRank()));
  Dims block = bindAll(listOf(node[2], image.size(), "block sizes"));
  return overlapBlocks(node.ranked(0, 3), image, block, writtenWindow(node, std::ssize(image)));
}

} // namespace

void addConvolutionRules(Rules &rules) {
  rules.add("Conv", conv);
  rules.add("ConvTranspose", convTranspose);
  rules.add("DeformConv", deformConv);
  rules.add("Col2Im", col2Im).sizeInputs = {1, 2};
}

} // namespace tenon::onnx
