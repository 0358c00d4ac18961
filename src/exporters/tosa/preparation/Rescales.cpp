#include "exporters/tosa/preparation/Rescales.h"

#include "core/builder/Builder.h"
#include "dim/Joined.h"
#include "exporters/patterns/Pools.h"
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

/// Bytes with one positive scale and one zero point.
struct Codes {
  Tensor bytes;
  double scale, zero;

  Tensor centred() const { return convert(bytes, DType::I32) - zero; }
};

std::optional<Codes> codesOf(Value value) {
  std::optional<QuantizedBytes> source = quantizedOf(value);
  if (!source || !source->scale || !source->isZeroByte())
    return std::nullopt;
  std::optional<double> scale = source->scale.uniformValue(), zero = source->zero.uniformValue();
  return scale > 0 && zero ? std::optional(Codes{source->codes, *scale, *zero}) : std::nullopt;
}

Affine scaledBy(Tensor integers, double scale, double zero = 0) {
  ArrayRef<Dim> shape = shapeOf(valueOf(integers));
  size_t channels = shape.empty() ? 1 : std::max<int64_t>(shape.back().constant().value_or(1), 1);
  return {valueOf(integers), zero, SmallVector<double>(channels, scale),
          SmallVector<double>(channels, 0)};
}

/// A residual sum or a gate, on the codes of both operands.
std::optional<Affine> affineOfPair(MapOp op) {
  std::optional<Codes> a = codesOf(op.getOperand(0)), b = codesOf(op.getOperand(1));
  if (!a || !b)
    return std::nullopt;
  if (op.getFunction() == Function::Mul)
    return scaledBy(a->centred() * b->centred(), a->scale * b->scale);
  // With 20 bits after the point, the sum of two centred bytes still fits 30.
  double step = std::max(a->scale, b->scale) * 0x1p-20;
  return scaledBy(a->centred() * std::round(a->scale / step) +
                      b->centred() * std::round(b->scale / step),
                  step);
}

/// The largest value in a window is that of the largest code.
std::optional<Affine> affineOfPool(GenerateOp op) {
  const Facts &facts = Builder::current().facts();
  auto fold = yieldedBy(op.getBody()).front().getDefiningOp<FoldOp>();
  std::optional<exporters::Pooling> pool =
      fold && fold.getNumResults() == 1 ? exporters::matchPool(op, fold, facts) : std::nullopt;
  std::optional<Codes> codes = pool ? codesOf(pool->input) : std::nullopt;
  if (!codes || pool->function != Function::Max)
    return std::nullopt;
  const exporters::Windows &windows = pool->windows;
  Dims high;
  for (size_t axis : llvm::seq(windows.taps.size()))
    high.push_back(
        windows.high(axis, shapeOf(pool->input)[axis + 1], shapeOf(op)[axis + 1], facts));
  Tensor lowest = constant(identityOf(Function::Max, codes->bytes.dtype()));
  Tensor padded =
      pad(codes->bytes, joined(Dim(0), windows.low, Dim(0)), joined(Dim(0), high, Dim(0)), lowest);
  auto largest = [&](Index index) {
    return foldOver(Function::Max, windows.taps, lowest, [&](Index tap) {
      Dims source(index);
      for (auto [axis, step] : llvm::enumerate(tap))
        source[axis + 1] = index[axis + 1] * windows.strides[axis] + step * windows.dilations[axis];
      return padded.at(source);
    });
  };
  return scaledBy(generateUnchecked(shapeOf(op), largest), codes->scale, codes->zero);
}

std::optional<Affine> affineOf(Value value) {
  using enum Function;
  mlir::Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<DequantizeOp>(op)) {
    std::optional<Codes> codes = codesOf(value);
    return codes ? std::optional(scaledBy(codes->bytes, codes->scale, codes->zero)) : std::nullopt;
  }
  if (auto generator = dyn_cast_or_null<GenerateOp>(op))
    return affineOfPool(generator);
  if (has<traits::Rearranges>(op)) {
    std::optional<Affine> affine = affineOf(op->getOperand(0));
    if (affine)
      affine->views.push_back(op);
    return affine;
  }
  auto map = dyn_cast_or_null<MapOp>(op);
  if (map && map.getFunction() == Convert && dtypeOf(map.getOperand(0)) == DType::I32 &&
      has<traits::Contraction>(map.getOperand(0).getDefiningOp()))
    return scaledBy(tensorOf(map.getOperand(0)), 1);
  if (!map || !llvm::is_contained({Add, Mul, Min, Max}, map.getFunction()))
    return std::nullopt;
  if (map.getFunction() == Add || map.getFunction() == Mul)
    if (std::optional<Affine> pair = affineOfPair(map))
      return pair;

  auto isConstant = [&](unsigned position) {
    return isConstantTensor(lookThrough<traits::View>(op->getOperand(position)));
  };
  unsigned other = isConstant(0) ? 0 : 1;
  std::optional<Affine> affine =
      isConstant(other) ? affineOf(op->getOperand(1 - other)) : std::nullopt;
  if (!affine)
    return std::nullopt;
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
