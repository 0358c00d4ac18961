/// Dynamic quantisation: the ops that choose a scale and a zero point from a tensor's values.

#include "core/Quantization.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// The extremes along `axes`, extended to include 0.
struct Range {
  Range(Tensor x, ArrayRef<int64_t> axes)
      : least(minimum(reduce(Function::Min, x, axes), 0)),
        greatest(maximum(reduce(Function::Max, x, axes), 0)) {}

  Tensor least;
  Tensor greatest;
};

/// Clamps the zero points, and gives them as `I64`. They pass through the codes' `dtype` if that is
/// a byte, which tells later passes that an int8 GEMM can take them.
Tensor clampedZeroPoints(Tensor zero, double least, double greatest, DType dtype) {
  zero = clip(zero, least, greatest);
  auto [lowest, highest] = integerRange(dtype);
  bool fits = isByte(dtype) && least >= lowest && greatest <= highest;
  return convert(fits ? convert(zero, dtype) : zero, DType::I64);
}

/// From the arguments `x, least code, greatest code, least scale, dtype`.
Values forTensor(const Call &call, bool isSymmetric) {
  double least = call.real(1), greatest = call.real(2);
  check(least < greatest, "the least code must be below the greatest");
  DType dtype = call.dtype(4);
  Range range(flatten(call[0]), 0);
  Tensor scale = isSymmetric ? maximum(-range.least, range.greatest) / ((greatest - least) / 2)
                             : (range.greatest - range.least) / (greatest - least);
  scale = maximum(convert(scale, DType::F32), call.real(3));
  Tensor zero = isSymmetric
                    ? full({Dim(1)}, dtype == DType::U8 ? 128 : 0, DType::I64)
                    : clampedZeroPoints(least - round(convert(range.least, DType::F32) / scale),
                                        least, greatest, dtype);
  return {convert(scale, DType::F64), zero};
}

Values symmetricForTokens(const Call &call) {
  constexpr double leastMagnitude = 1e-5;
  check(call.dtype(1) == DType::I8, "its codes must be i8, not {0}", call.dtype(1));
  Tensor magnitude = reduce(Function::Max, abs(call[0]), -1);
  if (magnitude.dtype() == DType::F16)
    magnitude = widen(magnitude);
  return {maximum(magnitude, leastMagnitude) / INT8_MAX,
          full(magnitude.shape(), 0, magnitude.dtype())};
}

Values asymmetricForTokens(const Call &call) {
  Range range(call[0], -1);
  Tensor scale =
      maximum((range.greatest - range.least) / UINT8_MAX, std::numeric_limits<float>::epsilon());
  Tensor low = range.least / scale, high = range.greatest / scale;
  Tensor zero = where((INT8_MIN + low) + (INT8_MAX + high) > 0, INT8_MIN - low, INT8_MAX - high);
  return {convert(scale, DType::F64),
          clampedZeroPoints(round(zero), INT8_MIN, INT8_MAX, DType::I8)};
}

} // namespace

void addQuantizationParametersRules(Rules &rules) {
  rules.add("::quantized_decomposed.choose_qparams.tensor",
            [](const Call &call) { return forTensor(call, /*isSymmetric=*/false); });
  rules.add("::quantized_decomposed.choose_qparams_symmetric.tensor",
            [](const Call &call) { return forTensor(call, /*isSymmetric=*/true); });
  rules.add("::quantized_decomposed.choose_qparams_per_token", symmetricForTokens);
  rules.add("::quantized_decomposed.choose_qparams_per_token_asymmetric "
            "::quantized_decomposed._choose_qparams_per_token_asymmetric_impl",
            asymmetricForTokens);
}

} // namespace tenon::aten
