#include "frontend/ops/Convolution.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// Where an overload has each argument after the input, the weights, the bias and the strides.
struct Positions {
  size_t padding;
  size_t dilation;
  size_t groups;
  size_t outputPadding = SIZE_MAX;
};

Window windowOf(const Call &call, Tensor weights, const Positions &at) {
  int64_t rank = weights.rank() - 2;
  Window window{call.integers(3, rank, 1), call.integers(at.dilation, rank, 1), {}, {}};
  for (int64_t step : llvm::concat<int64_t>(window.strides, window.dilations))
    check(step >= 1 && step <= INT32_MAX, "strides and dilations must be positive");
  if (call.value(at.padding).kind() != Value::Kind::Text) {
    window.low = call.has(at.padding) ? call.dims(at.padding) : Dims{0};
    if (window.low.size() == 1)
      window.low.resize(rank, Dim(window.low[0]));
    check(std::ssize(window.low) == rank, "it needs a padding for each of {0} axes", rank);
    for (Dim amount : window.low)
      require(ge(amount, 0), "the padding {} must not be negative", window.low);
    window.high = window.low;
    return window;
  }
  StringRef mode = call.text(at.padding);
  check(mode == "same" || mode == "valid", "the padding must be 'same' or 'valid', not '{0}'",
        mode);
  for (int64_t axis : llvm::seq(rank)) {
    Dim both = mode == "same" ? (weights.dim(2 + axis) - 1) * window.dilations[axis] : 0;
    window.low.push_back(floorDiv(both, 2));
    window.high.push_back(both - window.low.back());
  }
  return window;
}

Tensor convolveAsAsked(const Call &call, const Positions &at, bool isTransposed) {
  Tensor x = call[0];
  Tensor weights = call[1];
  checkLeastRank(weights, 3, "the weights");
  bool isBatched = x.rank() == weights.rank();
  check(isBatched || x.rank() + 1 == weights.rank(), "the input and the weights differ in rank");
  Window window = windowOf(call, weights, at);
  if (isTransposed)
    for (auto [high, added] :
         llvm::zip(window.high, call.integers(at.outputPadding, weights.rank() - 2, 0)))
      high = high - added;
  Tensor result = (isTransposed ? convolveTransposed : convolve)(isBatched ? x : unsqueeze(x, 0),
                                                                 weights, call.optional(2), window,
                                                                 call.integer(at.groups, 1));
  return isBatched ? result : squeeze(result, 0);
}

} // namespace

void addConvolutionRules(Rules &rules) {
  rules.add("convolution _convolution _convolution.deprecated",
            [](const Call &call) { return convolveAsAsked(call, {4, 5, 8, 7}, call.flag(6)); });
  rules.add("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding",
            [](const Call &call) { return convolveAsAsked(call, {4, 5, 6}, false); });
  rules.add("conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
            [](const Call &call) { return convolveAsAsked(call, {4, 7, 6, 5}, true); });
}

} // namespace tenon::aten
