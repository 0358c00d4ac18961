/// Linear quantisation on plain tensors, as PyTorch's export flow writes it.

#include "frontend/ops/Quantization.h"

#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// From the arguments `x, scale, zero point`, an axis if it `isPerChannel`, and the two limits.
struct Scheme {
  Scheme(const Call &call, bool isPerChannel) : call(call), limits(isPerChannel ? 4 : 3) {
    auto aligned = [&](Tensor given) {
      return isPerChannel ? alignAt(flatten(given), call.axis(3), call[0].rank())
                          : reshape(given, {});
    };
    scale = aligned(convert(call[1], DType::F32));
    zeroPoint = call.has(2) ? aligned(convert(call[2], DType::I32)) : scalar(0, DType::I32);
  }

  /// PyTorch multiplies by the inverse of the scale, which rounds unlike a division.
  Tensor steps() const {
    Tensor x = convert(call[0], DType::F32);
    return x * broadcastTo(1 / scale, x.shape());
  }

  /// As `I32`.
  Tensor unboundedCodes() const { return quantizeSteps(steps(), zeroPoint, DType::I32); }

  /// The zero point as `dtype`, if that is a byte which is known to hold it.
  Tensor zeroPointAs(DType dtype) const {
    if (!isByte(dtype))
      return {};
    Tensor narrow = convert(zeroPoint, dtype);
    return equal(convert(narrow, DType::I32), zeroPoint).uniformValue() == 1.0 ? narrow : Tensor();
  }

  /// Whether `dtype` is a byte that is known to hold the zero point and the limits.
  bool fits(DType dtype) const {
    std::optional<double> least = limit(0), greatest = limit(1);
    return zeroPointAs(dtype) && least && greatest && *least >= integerRange(dtype).first &&
           *greatest <= integerRange(dtype).second;
  }

  std::optional<double> limit(size_t side) const {
    return call.scalar(limits + side, DType::I32).uniformValue();
  }

  /// The input, quantised and dequantised again.
  Tensor rounded() const {
    for (DType dtype : {DType::U8, DType::I8})
      if (fits(dtype))
        return dequantize(codesAs(dtype), {scale, zeroPointAs(dtype)});
    return dequantize(codes(), {scale, zeroPoint});
  }

  Tensor codesAs(DType dtype) const {
    if (!fits(dtype))
      return convert(codes(), dtype);
    Tensor zero = zeroPointAs(dtype);
    std::optional<double> least = limit(0), greatest = limit(1);
    auto [lowest, highest] = integerRange(dtype);
    Tensor bounded = steps();
    if (*least > lowest)
      bounded = maximum(bounded, *least - convert(zero, DType::F32));
    if (*greatest < highest)
      bounded = minimum(bounded, *greatest - convert(zero, DType::F32));
    return quantizeSteps(bounded, zero, dtype);
  }

  Tensor codes() const {
    return clip(unboundedCodes(), call.scalar(limits, DType::I32),
                call.scalar(limits + 1, DType::I32));
  }

  const Call &call;
  size_t limits;
  Tensor scale;
  Tensor zeroPoint;
};

void addScheme(Rules &rules, StringRef name, bool isPerChannel) {
  auto overloadsOf = [&](StringRef verb) {
    return format(isPerChannel ? "::quantized_decomposed.{0}_{1}"
                               : "::quantized_decomposed.{0}_{1} "
                                 "::quantized_decomposed.{0}_{1}.tensor "
                                 "::quantized_decomposed.{0}_{1}.tensor2",
                  verb, name);
  };
  rules.add(overloadsOf("quantize"), Strides::Following, [=](const Call &call) {
    Scheme scheme(call, isPerChannel);
    return scheme.codesAs(call.dtype(scheme.limits + 2));
  });
  rules.add(overloadsOf("dequantize"), Strides::Following, [=](const Call &call) {
    Scheme scheme(call, isPerChannel);
    Tensor zero = scheme.zeroPointAs(call[0].dtype());
    Quantization wide{scheme.scale, scheme.zeroPoint};
    Tensor values = zero                      ? dequantize(call[0], {scheme.scale, zero})
                    : isByte(call[0].dtype()) ? dequantizeBytes(call[0], wide)
                                              : dequantize(convert(call[0], DType::I32), wide);
    return convert(values, call.dtype(scheme.limits + 3, DType::F32));
  });
  auto fake = [=](const Call &call) -> Values {
    Scheme scheme(call, isPerChannel);
    return {convert(scheme.rounded(), call[0].dtype()),
            equal(scheme.codes(), scheme.unboundedCodes())};
  };
  rules.add(format("fake_quantize_{0}_affine_cachemask", name), Strides::Following, fake);
  rules.add(format("fake_quantize_{0}_affine", name), Strides::Following,
            [=](const Call &call) { return fake(call).front(); });
}

} // namespace

void addQuantizationRules(Rules &rules) {
  addScheme(rules, "per_tensor", /*isPerChannel=*/false);
  addScheme(rules, "per_channel", /*isPerChannel=*/true);
}

} // namespace tenon::aten
