/// Linear quantisation on plain tensors, as PyTorch's export flow writes it.

#include "frontend/ops/Quantization.h"

#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/NarrowTypes.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// `zero` as `dtype`, if that is a byte which is known to hold it.
Tensor asByte(Tensor zero, DType dtype) {
  if (!isByte(dtype))
    return {};
  Tensor narrow = convert(zero, dtype);
  return narrow == zero || equal(convert(narrow, zero.dtype()), zero).uniformValue() == 1.0
             ? narrow
             : Tensor();
}

/// As f32. The codes and the zero points may have any dtypes.
Tensor valuesOf(Tensor codes, Tensor scale, Tensor zero, const Sizes &blocks = {}) {
  scale = convertAny(scale, DType::F32);
  if (!zero || zero.uniformValue() == 0.0)
    zero = scalar(0, DType::I32);
  if (Tensor narrow = asByte(zero, codes.dtype()))
    return dequantize(codes, {scale, narrow, blocks});
  codes = decodeNarrow(codes);
  DType exact = isFloat(codes.dtype()) || isFloat(zero.dtype()) ? DType::F32 : DType::I32;
  Quantization wide{scale, convert(zero, exact), blocks};
  return isByte(codes.dtype()) ? dequantizeBytes(codes, wide)
                               : dequantize(convert(codes, exact), wide);
}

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

  /// Whether `dtype` is a byte that is known to hold the zero point and the limits.
  bool fits(DType dtype) const {
    std::optional<double> least = limit(0), greatest = limit(1);
    return asByte(zeroPoint, dtype) && least && greatest && *least >= integerRange(dtype).first &&
           *greatest <= integerRange(dtype).second;
  }

  std::optional<double> limit(size_t side) const {
    return call.scalar(limits + side, DType::I32).uniformValue();
  }

  /// The input, quantised and dequantised again.
  Tensor rounded() const {
    for (DType dtype : {DType::U8, DType::I8})
      if (fits(dtype))
        return dequantize(codesAs(dtype), {scale, asByte(zeroPoint, dtype)});
    return dequantize(codes(), {scale, zeroPoint});
  }

  Tensor codesAs(DType dtype) const {
    if (!fits(dtype))
      return castTo(codes(), dtype);
    Tensor zero = asByte(zeroPoint, dtype);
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
    return convert(valuesOf(call[0], scheme.scale, scheme.zeroPoint),
                   call.dtype(scheme.limits + 3, DType::F32));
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

/// From the arguments `x, scales, zero points, two limits, dtype`. Unlike in a `Scheme`, the zero
/// point is added before rounding, and the arithmetic is in the operands' own dtypes.
Tensor codesOf(const Call &call, Tensor x, Tensor scales, Tensor zeroPoints) {
  Value steps = apply("aten.add.Tensor", {apply("aten.mul.Tensor", {x, 1 / scales}), zeroPoints});
  return castTo(clip(round(widen(steps.tensor())), call.real(3), call.real(4)), call.dtype(5));
}

/// The groups along the rows of the first argument. Their size is the argument at 6.
struct Groups {
  explicit Groups(const Call &call) : size(call.integer(6, 128)) {
    Tensor x = call.ranked(0, 2);
    check(size > 0, "the size of a group must be positive");
    bool isWholeRow = proves(lt(x.dim(1), size));
    counts = {x.dim(0), isWholeRow ? Dim(1) : divideEvenly(x.dim(1), size, "the length of a row")};
  }

  Tensor forGroups(Tensor parameter) const {
    return parameter ? reshape(parameter, counts) : parameter;
  }

  int64_t size;
  Dims counts;
};

Tensor quantizeGroups(const Call &call) {
  Groups groups(call);
  auto repeated = [&](size_t position) {
    return repeatBlocks(groups.forGroups(call[position]), {1, groups.size}, call[0].shape());
  };
  return codesOf(call, call[0], repeated(1), repeated(2));
}

Tensor dequantizeGroups(const Call &call) {
  Groups groups(call);
  return convert(valuesOf(call[0], groups.forGroups(call[1]), groups.forGroups(call.optional(2)),
                          {1, groups.size}),
                 call.dtype(7, DType::F32));
}

/// From the arguments `codes, block sizes, scales, zero points`, and the result's dtype at 7.
Tensor dequantizeBlocks(const Call &call) {
  Tensor codes = call[0];
  Dims sizes = call.dims(1);
  check(std::ssize(sizes) == codes.rank(), "it needs a block size for each axis of {0}", codes);
  Sizes blocks;
  Dims counts;
  for (auto [size, extent] : llvm::zip(sizes, codes.shape())) {
    std::optional<int64_t> block = simplify(size).constant();
    if (!block)
      require(eq(size, extent), "a block of dynamic size {} must span its axis of {}", size,
              extent);
    check(block.value_or(1) > 0, "the size of a block must be positive");
    blocks.push_back(block.value_or(1));
    counts.push_back(block ? divideEvenly(extent, *block, "an axis of the codes") : Dim(1));
  }
  Tensor zero = call.has(3) ? reshape(call[3], counts) : Tensor();
  return convert(valuesOf(codes, reshape(call[2], counts), zero, blocks),
                 call.dtype(7, DType::F32));
}

} // namespace

void addQuantizationRules(Rules &rules) {
  addScheme(rules, "per_tensor", /*isPerChannel=*/false);
  addScheme(rules, "per_channel", /*isPerChannel=*/true);
  auto add = [&](StringRef op, Rules::Build build) {
    rules.add(format("::quantized_decomposed.{0}", op), Strides::Following, std::move(build));
  };
  add("fake_quant_per_channel",
      [](const Call &call) { return Scheme(call, /*isPerChannel=*/true).rounded(); });
  add("quantize_per_token",
      [](const Call &call) { return codesOf(call, call[0], call[1], call[2]); });
  add("dequantize_per_token", [](const Call &call) {
    return convert(valuesOf(call[0], call[1], call[2]), call.dtype(6, DType::F32));
  });
  add("quantize_per_channel_group", quantizeGroups);
  add("dequantize_per_channel_group", dequantizeGroups);
  add("convert_element_type.no_fuse",
      [](const Call &call) { return castTo(call[0], call.dtype(1)); });
  // The decompositions of torchao's other ops serve. This one's would hide the codes from GEMM.
  rules.add("::torchao.dequantize_affine", Strides::Following, dequantizeBlocks);
}

} // namespace tenon::aten
