#include "frontend/onnx/Windows.h"

#include "frontend/ops/Shapes.h"

namespace tenon::onnx {

AutoPad autoPadOf(const Node &node) {
  if (node.text("auto_pad", "").empty())
    return AutoPad::NotSet;
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::NotSet},
                                           {"VALID", AutoPad::Valid},
                                           {"SAME_UPPER", AutoPad::SameUpper},
                                           {"SAME_LOWER", AutoPad::SameLower}});
}

int64_t spatialRankOf(Tensor x) {
  checkLeastRank(x, 3);
  return x.rank() - 2;
}

Sizes positives(const Node &node, StringRef name, int64_t rank) {
  Sizes list = node.integers(name, rank, 1);
  check(llvm::all_of(list, [](int64_t entry) { return entry >= 1 && entry <= INT32_MAX; }),
        "the attribute '{0}' is {1}, and must hold positive 32-bit integers", name,
        bracketed(list));
  return list;
}

Window writtenWindow(const Node &node, int64_t rank) {
  Dims pads = dimsOf(node.integers("pads", 2 * rank, 0));
  return {positives(node, "strides", rank), positives(node, "dilations", rank),
          Dims(ArrayRef(pads).take_front(rank)), Dims(ArrayRef(pads).drop_front(rank))};
}

Window windowOver(const Node &node, Tensor x, ArrayRef<Dim> taps) {
  int64_t rank = spatialRankOf(x);
  Window window = writtenWindow(node, rank);
  AutoPad mode = autoPadOf(node);
  if (mode == AutoPad::NotSet)
    return window;
  for (int64_t axis : llvm::seq(rank)) {
    Dim size = x.dim(2 + axis);
    int64_t stride = window.strides[axis];
    Dim reach =
        (ceilDiv(size, stride) - 1) * stride + (taps[axis] - 1) * window.dilations[axis] + 1;
    Dim total = mode == AutoPad::Valid ? 0 : simplify(max(reach - size, 0));
    window.low[axis] = mode == AutoPad::SameLower ? ceilDiv(total, 2) : floorDiv(total, 2);
    window.high[axis] = total - window.low[axis];
  }
  return window;
}

void checkPads(const Node &node, const Window &window) {
  Dims written = dimsOf(node.integers("pads"));
  if (autoPadOf(node) == AutoPad::NotSet || llvm::all_of(written, [](Dim pad) { return pad == 0; }))
    return;
  Dims pads = joined(window.low, window.high);
  for (auto [pad, wanted] : llvm::zip(pads, written))
    require(eq(pad, wanted), "'pads' is {}, and 'auto_pad' gives {}", written, pads);
}

Window convolutionWindow(const Node &node, Tensor x, Tensor weights) {
  Window window = windowOver(node, x, tapsOf(node, x, weights));
  checkPads(node, window);
  return window;
}

Dims tapsOf(const Node &node, Tensor x, Tensor weights) {
  int64_t rank = spatialRankOf(x);
  check(weights.rank() == x.rank(), "its weights must have the rank of its input");
  Dims taps = weights.shape();
  taps.erase(taps.begin(), taps.begin() + 2);
  for (Dim size : taps)
    require(ge(size, 1), "its window, {}, is empty", taps);
  if (!node.integers("kernel_shape").empty()) {
    Dims written = dimsOf(positives(node, "kernel_shape", rank));
    for (auto [size, wanted] : llvm::zip(taps, written))
      require(eq(size, wanted), "'kernel_shape' is {}, and the weights have {}", written, taps);
    return written;
  }
  return taps;
}

} // namespace tenon::onnx
