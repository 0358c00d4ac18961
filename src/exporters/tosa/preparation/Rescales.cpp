#include "exporters/tosa/preparation/Rescales.h"

#include "core/builder/Builder.h"
#include "transforms/Constants.h"
#include "transforms/Quantized.h"
#include "transforms/Weights.h"

#include <cmath>

namespace tenon::tosa {
namespace {

using mlir::Value;

/// A bias becomes a whole number of the sums' steps, which may move a result by this part of one.
constexpr double biasTolerance = 0.01;

/// `(integers - zero) * scales + biases`, kept from `low` to `high`, and then rearranged.
struct Affine {
  Value integers;
  double zero = 0;
  /// For each position along the last axis.
  SmallVector<double> scales, biases;
  double low = -INFINITY, high = INFINITY;
  SmallVector<mlir::Operation *> views;
};

/// Applies the constant `value` to each channel, if it differs along no other axis.
bool forEachChannel(Affine &affine, Value value, function_ref<void(size_t, double)> apply) {
  while (isa_and_nonnull<BroadcastOp, RefineOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  if (!isConstantTensor(value) || affine.low > -INFINITY || affine.high < INFINITY)
    return false;
  Array numbers = evaluateWeight(value);
  size_t period = tensorOf(value).uniformValue() || numbers.count() == 1 ? 1 : affine.scales.size();
  auto keepsChannels = [&](mlir::Operation *view) {
    return has<traits::Aliases>(view) && !shapeOf(view->getResult(0)).empty() &&
           shapeOf(view->getResult(0)).back() == period;
  };
  if (period > 1 && (std::cmp_not_equal(numbers.shape().back(), period) ||
                     !llvm::all_of(affine.views, keepsChannels)))
    return false;
  for (int64_t position : llvm::seq(numbers.count()))
    if (numbers.real(position) != numbers.real(position % static_cast<int64_t>(period)))
      return false;
  for (size_t channel : llvm::seq(affine.scales.size()))
    apply(channel, numbers.real(static_cast<int64_t>(channel % period)));
  return true;
}

Affine startFrom(Value integers) {
  ArrayRef<Dim> shape = shapeOf(integers);
  size_t channels = shape.empty() ? 1 : std::max<int64_t>(shape.back().constant().value_or(1), 1);
  return {integers, 0, SmallVector<double>(channels, 1), SmallVector<double>(channels, 0)};
}

std::optional<Affine> affineOf(Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (auto source = dyn_cast_or_null<DequantizeOp>(op)) {
    std::optional<double> scale = tensorOf(source.getScale()).uniformValue();
    std::optional<double> zero = tensorOf(source.getZero()).uniformValue();
    if (!scale || !zero || source.getBits() ||
        dtypeOf(source.getZero()) != dtypeOf(source.getCodes()))
      return std::nullopt;
    Affine affine = startFrom(source.getCodes());
    affine.zero = *zero;
    llvm::fill(affine.scales, *scale);
    return affine;
  }
  auto map = dyn_cast_or_null<MapOp>(op);
  if (map && map.getFunction() == Function::Convert)
    return dtypeOf(map.getOperand(0)) == DType::I32 &&
                   has<traits::Contraction>(map.getOperand(0).getDefiningOp())
               ? std::optional(startFrom(map.getOperand(0)))
               : std::nullopt;
  if (!map && !has<traits::Rearranges>(op))
    return std::nullopt;
  if (map && !llvm::is_contained({Function::Add, Function::Mul, Function::Min, Function::Max},
                                 map.getFunction()))
    return std::nullopt;

  unsigned other = map && isConstantTensor(lookThrough<traits::View>(op->getOperand(0))) ? 0 : 1;
  std::optional<Affine> affine =
      !map || isConstantTensor(lookThrough<traits::View>(op->getOperand(other)))
          ? affineOf(op->getOperand(1 - other))
          : std::nullopt;
  if (!affine || !map) {
    if (affine)
      affine->views.push_back(op);
    return affine;
  }
  Function function = map.getFunction();
  if (function == Function::Min || function == Function::Max) {
    std::optional<double> bound = tensorOf(op->getOperand(other)).uniformValue();
    if (!bound || std::isnan(*bound))
      return std::nullopt;
    for (double *side : {&affine->low, &affine->high})
      *side = function == Function::Min ? std::min(*side, *bound) : std::max(*side, *bound);
    return affine;
  }
  bool fits = forEachChannel(*affine, op->getOperand(other), [&](size_t channel, double number) {
    double &bias = affine->biases[channel];
    bias = function == Function::Add ? bias + number : bias * number;
    affine->scales[channel] *= function == Function::Add ? 1 : number;
  });
  return fits ? affine : std::nullopt;
}

Tensor flipped(Tensor codes, DType dtype) {
  return codes.dtype() == dtype ? codes : bitcast(bitcast(codes, DType::U8) ^ 128, dtype);
}

} // namespace

Tensor asRescale(mlir::Operation *op) {
  auto quantization = dyn_cast<QuantizeOp>(op);
  if (!quantization || quantization.getBits())
    return {};
  std::optional<double> scale = tensorOf(quantization.getScale()).uniformValue();
  std::optional<double> zero = tensorOf(quantization.getZero()).uniformValue();
  std::optional<Affine> affine =
      scale > 0 && zero ? affineOf(quantization.getInput()) : std::nullopt;
  if (!affine)
    return {};
  Tensor x = tensorOf(affine->integers);
  bool isBytes = x.dtype() != DType::I32;

  Sizes multipliers, shifts, biases;
  for (auto [own, bias] : llvm::zip_equal(affine->scales, affine->biases)) {
    double factor = own / *scale, steps = std::round(bias / own);
    int exponent = 0;
    double fraction = std::frexp(factor, &exponent);
    // TOSA requires that the scaled value fits 32 bits.
    if (!(factor >= 0x1p-32 && factor < (isBytes ? 0x1p20 : 1) && std::abs(steps) < 0x1p29 &&
          std::abs(bias - steps * own) <= biasTolerance * *scale) ||
        (isBytes && steps != 0))
      return {};
    multipliers.push_back(std::min<int64_t>(std::llround(std::ldexp(fraction, 31)), INT32_MAX));
    shifts.push_back(31 - exponent);
    biases.push_back(std::llround(steps));
  }
  if (llvm::all_equal(multipliers) && llvm::all_equal(shifts)) {
    multipliers.truncate(1);
    shifts.truncate(1);
  }
  if (llvm::any_of(biases, [](int64_t bias) { return bias != 0; }))
    x = x + reshape(constant(Array::ofIntegers(DType::I32, std::ssize(biases), biases)),
                    Dims(x.rank() > 0, biases.size()));

  DType dtype = dtypeOf(quantization);
  auto codeOf = [&](double value) {
    double code = std::nearbyint(value / *scale) + *zero - (dtype == DType::U8 ? 128 : 0);
    return static_cast<int64_t>(std::clamp<double>(code, INT8_MIN, INT8_MAX));
  };
  int64_t inputZero = std::llround(affine->zero) - (x.dtype() == DType::U8 ? 128 : 0);
  Sizes bounds = {inputZero, codeOf(0), codeOf(affine->low), codeOf(affine->high)};
  x = isBytes ? flipped(x, DType::I8) : x;
  // The ops that only move codes come between a dequantisation and a quantisation that are alike.
  if (!isBytes || affine->scales.front() != *scale || shifts.size() > 1 ||
      bounds != Sizes{bounds[1], inputZero, INT8_MIN, INT8_MAX}) {
    Builder &builder = Builder::current();
    x = tensorOf(builder
                     .insert(rescaleName, valueOf(x), builder.type(x.shape(), DType::I8),
                             {builder.attribute("multipliers", ArrayRef(multipliers)),
                              builder.attribute("shifts", ArrayRef(shifts)),
                              builder.attribute("bounds", ArrayRef(bounds))})
                     ->getResult(0));
  }
  for (mlir::Operation *view : affine->views)
    x = buildView(view, x);
  return flipped(x, dtype);
}

Rescale rescaleOf(mlir::Operation *op) {
  auto numbers = [&](StringRef name) {
    return op->getAttrOfType<mlir::DenseI64ArrayAttr>(name).asArrayRef();
  };
  ArrayRef<int64_t> bounds = numbers("bounds");
  return {numbers("multipliers"), numbers("shifts"), bounds[0], bounds[1], bounds[2], bounds[3]};
}

} // namespace tenon::tosa
