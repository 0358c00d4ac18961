#include "frontend/onnx/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Control.h"
#include "frontend/ops/Fourier.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::onnx {
namespace {

/// From a last axis that holds a real part, or that and an imaginary one.
Complex complexOf(Tensor x) {
  for (Condition fits : {ge(x.dim(-1), 1), le(x.dim(-1), 2)})
    require(fits, "the last axis of {} must have 1 or 2 parts", x.shape());
  x = convert(x, DType::F64);
  if (x.dim(-1) == Dim(1))
    return {squeeze(x, -1), full(without(x.shape(), x.rank() - 1), 0, DType::F64)};
  x = padAxis(x, -1, 0, 2 - x.dim(-1));
  return {pick(x, -1, 0), pick(x, -1, 1)};
}

Complex spectrumOf(Complex signal, bool isOneSided) {
  Complex spectrum = fourier(signal);
  return isOneSided ? withLength(spectrum, floorDiv(signal.real.dim(-1), 2) + 1) : spectrum;
}

Tensor dft(const Node &node) {
  Tensor x = node[0];
  checkLeastRank(x, 2);
  Tensor axis = node.optional(2) ? convert(node.scalar(2), DType::I64)
                                 : exactInteger(node.integer("axis", node.opset < 20 ? 1 : -2));
  require(ne(bind(axis), -1), "the last axis holds the parts of each number, not a signal");
  bool isInverse = node.flag("inverse");
  bool isOneSided = node.flag("onesided");
  return withAxes(where(axis < 0, axis + 1, axis), x.rank() - 1, [&](ArrayRef<int64_t> axes) {
    Complex signal = complexOf(moveAxis(x, axes[0], -2));
    Dim given = signal.real.dim(-1);
    Dim length = isInverse && isOneSided ? 2 * (given - 1) : given;
    if (node.optional(1))
      length = bindSize(node.scalar(1));
    require(ge(length, 1), "a transform cannot have the length {}", length);
    Tensor result;
    if (isInverse && isOneSided) {
      result = unsqueeze(inverseFourier(mirrored(signal, length)).real, -1);
    } else {
      signal = withLength(signal, length);
      signal = isInverse ? inverseFourier(signal) : spectrumOf(signal, isOneSided);
      result = stack({signal.real, signal.imaginary}, -1);
    }
    return convert(moveAxis(result, -2, axes[0]), x.dtype());
  });
}

Tensor stft(const Node &node) {
  // PyTorch exports a real signal without its axis of parts.
  Tensor x = node[0].rank() == 2 ? unsqueeze(node[0], 2) : node.ranked(0, 3);
  Tensor window = node.optional(2);
  Dim step = bindSize(node.scalar(1));
  Dim length = node.optional(3) ? bindSize(node.scalar(3)) : window ? window.count() : x.dim(1);
  require(ge(step, 1), "its step must be positive");
  for (Condition fits : {ge(length, 1), le(length, x.dim(1))})
    require(fits, "a frame of {} does not fit a signal of {}", length, x.dim(1));
  Dims shape{x.dim(0), floorDiv(x.dim(1) - length, step) + 1, length};
  Complex frames = complexOf(x).map([&](Tensor part) {
    if (part.uniformValue() == 0)
      return full(shape, 0, DType::F64);
    part = generate(shape,
                    [&](Index index) { return part.at({index[0], index[1] * step + index[2]}); });
    return window ? part * convert(withShape(window, length), DType::F64) : part;
  });
  Complex spectrum = spectrumOf(frames, node.flag("onesided", true));
  return convert(stack({spectrum.real, spectrum.imaginary}, -1), x.dtype());
}

Tensor windowOf(const Node &node, double a0, double a1, double a2 = 0) {
  return convert(cosineWindow(bindSize(node.scalar(0)), node.flag("periodic", true), a0, a1, a2),
                 node.dtype("output_datatype", DType::F32));
}

Tensor melWeightMatrix(const Node &node) {
  Dim bands = bindSize(node.scalar(0));
  Dim length = bindSize(node.scalar(1));
  auto real = [&](size_t position) { return convert(node.scalar(position), DType::F64); };
  // Mels, but for a constant factor that cancels.
  Tensor lowest = map(Function::Log1p, {real(3) / 700});
  Tensor step = (map(Function::Log1p, {real(4) / 700}) - lowest) / fromDim(bands + 2, DType::F64);
  Tensor hertz = 700 * map(Function::Expm1, {convert(iota(bands + 2), DType::F64) * step + lowest});
  Tensor edges = floor((real(1) + 1) * hertz / real(2));

  Tensor low = slice(edges, 0, 0, bands);
  Tensor centre = slice(edges, 0, 1, bands);
  Tensor high = slice(edges, 0, 2, bands);
  Tensor bins = unsqueeze(convert(iota(floorDiv(length, 2) + 1), DType::F64), 1);
  Tensor slope =
      where(bins < centre, (bins - low) / (centre - low), (high - bins) / (high - centre));
  return convert(where(equal(bins, centre), 1, where((bins > low) & (bins < high), slope, 0)),
                 node.dtype("output_datatype", DType::F32));
}

} // namespace

void addSignalRules(Rules &rules) {
  rules.add("DFT", dft).sizeInputs = {1};
  rules.add("STFT", stft).sizeInputs = {1, 3};
  rules.add("HannWindow", [](const Node &node) { return windowOf(node, 0.5, 0.5); });
  rules.add("BlackmanWindow", [](const Node &node) { return windowOf(node, 0.42, 0.5, 0.08); });
  rules.add("HammingWindow", [](const Node &node) {
    return node.opset < 29 ? windowOf(node, 25.0 / 46, 21.0 / 46)
                           : windowOf(node, node.real("alpha", 0.54), node.real("beta", 0.46));
  });
  rules.add("MelWeightMatrix", melWeightMatrix);
}

} // namespace tenon::onnx
