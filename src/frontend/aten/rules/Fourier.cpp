/// Fourier transforms, and the windows that go with them.

#include "frontend/aten/Complex.h"
#include "frontend/aten/Promotion.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Convolution.h"
#include "frontend/ops/Products.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

/// Which side of a transform is real. The other then has only half of its last axis.
enum class Real : uint8_t { Neither, Input, Result };

struct Transform {
  Real real;
  bool isForward;
  /// The result is divided by the number of elements, to this power.
  double scaling;
  Axes axes;
  /// Of the signal along each axis. The input is cropped or padded to fit.
  Dims lengths;

  Complex operator()(Complex x) const {
    for (auto [axis, length] : llvm::zip(axes, lengths)) {
      require(ge(length, 1), "a transform cannot have the length {}", length);
      Real side = axis == axes.back() ? real : Real::Neither;
      x = x.map([&](Tensor part) { return moveAxis(part, axis, -1); });
      x = side == Real::Result ? mirrored(x, length) : withLength(x, length);
      x = isForward ? fourier(x) : inverseFourier(x);
      if (side == Real::Input)
        x = withLength(x, floorDiv(length, 2) + 1);
      Tensor factor = power(fromDim(length, DType::F64), (isForward ? 0 : 1) - scaling);
      x = x.map([&](Tensor part) { return moveAxis(part * factor, -1, axis); });
    }
    return x;
  }
};

DType floatTypeAt(const Call &call) {
  return floatTypeOf(partOf(call.value(0), Part::Real).dtype());
}

Value resultOf(const Call &call, Complex x, Real real) {
  x = x.map([&](Tensor part) { return convert(part, floatTypeAt(call)); });
  return real == Real::Result ? x.real : valueOf(x);
}

/// A length that is absent or -1 is the one that fits the input.
Value transformed(const Call &call, Transform transform) {
  Complex x = complexAt(call, 0, DType::F64);
  transform.axes = normalizeAxes(transform.axes, x.real.rank());
  if (transform.lengths.empty())
    transform.lengths.resize(transform.axes.size(), -1);
  check(transform.lengths.size() == transform.axes.size(), "it needs a length for each axis");
  for (auto [axis, length] : llvm::zip(transform.axes, transform.lengths))
    if (length == Dim(-1))
      length = transform.real == Real::Result && axis == transform.axes.back()
                   ? 2 * (x.real.dim(axis) - 1)
                   : x.real.dim(axis);
  return resultOf(call, transform(x), transform.real);
}

/// From the arguments `x, lengths, axes, normalization`.
Value namedTransform(const Call &call, Real real, bool isForward) {
  StringRef normalization = call.text(3, "backward");
  check(normalization == "backward" || normalization == "forward" || normalization == "ortho",
        "there is no normalization '{0}'", normalization);
  double scaling = normalization == "ortho" ? 0.5 : (normalization == "forward") == isForward;
  Dims lengths = call.has(1) ? call.dims(1) : Dims();
  int64_t rank = complexAt(call, 0).real.rank();
  Axes axes = call.has(2) ? call.integers(2)
                          : axisRange(lengths.empty() ? 0 : rank - std::ssize(lengths), rank);
  return transformed(call, {real, isForward, scaling, axes, lengths});
}

/// From the arguments `x, axes, normalization`.
Transform plainTransform(const Call &call, Real real, bool isForward) {
  return {real, isForward, 0.5 * static_cast<double>(call.integer(2)), call.integers(1)};
}

Value inverseOfHalf(const Call &call) {
  Transform transform = plainTransform(call, Real::Result, /*isForward=*/false);
  check(!transform.axes.empty(), "it needs an axis");
  transform.lengths = joined(Dims(transform.axes.size() - 1, -1), call.dim(3));
  return transformed(call, transform);
}

/// From the arguments `x, length, hop, window length, window`.
struct Frames {
  explicit Frames(const Call &call) : length(call.dim(1)), hop(call.dim(2, floorDiv(length, 4))) {
    Dim used = call.dim(3, length);
    for (Condition fits : {ge(used, 1), le(used, length), ge(hop, 1)})
      require(fits, "frames of {} cannot have a window of {} and a hop of {}", length, used, hop);
    window =
        call.has(4) ? convert(withShape(call[4], used), DType::F64) : full(used, 1, DType::F64);
    Dim before = floorDiv(length - used, 2);
    window = padAxis(window, 0, before, length - used - before);
  }

  Dim length;
  Dim hop;
  Tensor window;
};

/// The arguments from `first` on say whether it is normalized, one-sided and complex.
Value shortTime(const Call &call, Tensor x, size_t first) {
  check(!call.flag(first + 3), "align_to_window is not supported");
  Frames frames(call);
  x = unfolded(Value(convert(x, DType::F64)).alias(), -1, frames.length, frames.hop).read();
  Real real = call.flag(first + 1, true) ? Real::Input : Real::Neither;
  Transform transform{real, true, call.flag(first) ? 0.5 : 0, {x.rank() - 1}, {frames.length}};
  Complex spectra = transform({x * frames.window, full(x.shape(), 0, DType::F64)}).map(transposed);
  Value result = resultOf(call, spectra, real);
  return call.flag(first + 2) ? result : apply("aten.view_as_real", result);
}

Value centredShortTime(const Call &call) {
  Value x = call.value(0);
  if (Dim half = floorDiv(call.dim(1), 2); call.flag(5, true))
    x = apply("aten.pad", {x, Value::ofDims({half, half}), Value::ofText(call.text(6, "reflect"))});
  return shortTime(call, x.tensor(), 7);
}

Tensor inverseShortTime(const Call &call) {
  check(!call.flag(9), "a complex result is not supported");
  Frames frames(call);
  Complex spectra = complexAt(call, 0, DType::F64);
  int64_t rank = spectra.real.rank();
  check(rank == 2 || rank == 3, "its input must have rank 2 or 3");
  Transform transform{Real::Result, false, call.flag(6) ? 0.5 : 1, {rank - 2}, {frames.length}};
  Tensor columns = alignAt(transform(spectra).real, 3 - rank, 3);
  Tensor window = alignAt(frames.window, 1, 3);

  Dim count = columns.dim(2);
  Dim whole = frames.length + frames.hop * (count - 1);
  Dim margin = call.flag(5, true) ? floorDiv(frames.length, 2) : 0;
  Dim wanted = call.dim(8, whole - 2 * margin);
  std::optional<int64_t> hop = frames.hop.constant();
  if (!hop)
    fail("its hop must be known when compiling");
  auto overlapped = [&](Tensor blocks) {
    Tensor signal = overlapBlocks(blocks, whole, frames.length, {{*hop}, {1}, {0}, {0}});
    return sliceClamped(squeeze(signal, 1), 1, margin, margin + wanted, 1);
  };
  Tensor envelope = overlapped(broadcastTo(square(window), {1, frames.length, count}));
  require(eq(bind(reduce(Function::Min, envelope, 1) >= 1e-11), 1),
          "the windows leave a gap in the signal");
  Tensor signal = overlapped(columns * window) / envelope;
  signal = convert(padAxis(signal, 1, 0, wanted - signal.dim(1)), floatTypeAt(call));
  return rank == 3 ? signal : squeeze(signal, 0);
}

Value shifted(const Call &call, bool isInverse) {
  Tensor x = call[0];
  Axes axes = call.has(1) ? call.integers(1) : axisRange(0, x.rank());
  Dims shifts;
  for (int64_t axis : axes)
    shifts.push_back(floorDiv(x.dim(axis) + (isInverse ? 1 : 0), 2));
  return apply("aten.roll", {x, Value::ofDims(shifts), Value::ofDims(dimsOf(axes))});
}

void addWindow(Rules &rules, StringRef name, double a0, double a1, double a2 = 0) {
  for (bool hasFlag : {false, true})
    rules.add(format("{0}_window{1}", name, hasFlag ? ".periodic" : ""), [=](const Call &call) {
      Tensor window = cosineWindow(call.dim(0), !hasFlag || call.flag(1), a0, a1, a2);
      return convert(where(holds(eq(call.dim(0), 1)), 1, window),
                     call.dtype(hasFlag ? 2 : 1, defaultFloat()));
    });
}

} // namespace

void addFourierRules(Rules &rules) {
  using enum Real;
  auto addNamed = [&](StringRef name, Real real, bool isForward) {
    rules.addOnComplex(format("fft_{0} fft_{0}2 fft_{0}n", name),
                       [=](const Call &call) { return namedTransform(call, real, isForward); });
  };
  addNamed("fft", Neither, true);
  addNamed("ifft", Neither, false);
  addNamed("rfft", Input, true);
  addNamed("irfft", Result, false);
  addNamed("hfft", Result, true);
  addNamed("ihfft", Input, false);
  rules.add("_fft_r2c", [](const Call &call) {
    return transformed(call, plainTransform(call, call.flag(3) ? Input : Neither, true));
  });
  rules.addOnComplex("_fft_c2c", [](const Call &call) {
    return transformed(call, plainTransform(call, Neither, call.flag(3)));
  });
  rules.addOnComplex("_fft_c2r", inverseOfHalf);
  rules.add("fft_fftshift", [](const Call &call) { return shifted(call, false); });
  rules.add("fft_ifftshift", [](const Call &call) { return shifted(call, true); });

  rules.add("stft", [](const Call &call) { return shortTime(call, call[0], 5); });
  rules.add("stft.center", centredShortTime);
  rules.addOnComplex("istft", inverseShortTime);
  addWindow(rules, "hann", 0.5, 0.5);
  addWindow(rules, "hamming", 0.54, 0.46);
  addWindow(rules, "blackman", 0.42, 0.5, 0.08);
}

} // namespace tenon::aten
