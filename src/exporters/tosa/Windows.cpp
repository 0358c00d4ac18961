/// The ops that slide over an image: convolutions, pools and resizes.

#include "dim/Joined.h"
#include "exporters/tosa/Lowering.h"
#include "exporters/tosa/preparation/Expansions.h"
#include "exporters/tosa/preparation/Resizes.h"
#include "exporters/whole/Forms.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/Constants.h"
#include "transforms/Weights.h"

namespace tenon::tosa {
namespace {

/// The padding after an axis of `length`, low side included, that gives it `count` windows. Where
/// the length is constant, the last window ends with it, as TOSA requires.
std::optional<int64_t> paddingAfter(Dim length, Dim count, int64_t span, int64_t stride,
                                    const Facts &facts) {
  if (std::optional<int64_t> exact =
          facts.simplify((count - 1) * stride + span - length).constant())
    return exact;
  for (int64_t high : llvm::seq(span + stride))
    if (facts.proves(eq(floorDiv(length + high - span, stride) + 1, count)))
      return high;
  return std::nullopt;
}

/// How many elements of the input each window has, as `[1, rows, columns, 1]`.
Array countsOf(ArrayRef<Dim> input, ArrayRef<Dim> positions, ArrayRef<int64_t> taps,
               ArrayRef<int64_t> strides, ArrayRef<int64_t> padding) {
  auto along = [&](int axis, int64_t position) {
    int64_t first = position * strides[axis] - padding[2 * axis];
    return std::min(first + taps[axis], input[axis + 1].offset()) - std::max<int64_t>(first, 0);
  };
  int64_t columns = positions[1].offset();
  Array counts = Array::zeros(DType::F32, {1, positions[0].offset(), columns, 1});
  for (int64_t at : llvm::seq(counts.count()))
    counts.setInteger(at, along(0, at / columns) * along(1, at % columns));
  return counts;
}

/// Resizes the axes `axis` and `axis + 1`.
View resized(const View &x, int64_t axis, const Resize &resize) {
  Dims shape = x.shapeOf(x.axes);
  ArrayRef<Group> axes = x.axes;
  Wire image = x.in({flattened(Layout(axes.take_front(axis))), axes[axis], axes[axis + 1],
                     flattened(Layout(axes.drop_front(axis + 2)))});
  Sizes scale, offset, border;
  Dims grown = image.shape;
  for (auto [side, line] : llvm::enumerate(resize.lines)) {
    scale.append({line.numerator, line.denominator});
    offset.push_back(line.offset);
    border.push_back(line.border(shape[axis + side].offset()));
    shape[axis + side] = grown[side + 1] = line.size;
  }
  Code &code = *image.code;
  StringRef mode = resize.isLinear ? "BILINEAR" : "NEAREST_NEIGHBOR";
  return View::of(code.op("resize",
                          {image.value, code.shape(scale), code.shape(offset), code.shape(border)},
                          grown, image.dtype, code.keyword("mode", "resize_mode", mode)))
      .reshaped(shape);
}

} // namespace

std::optional<Lowering::Sliding> Lowering::slide(const View &x, const exporters::Windows &windows,
                                                 ArrayRef<Dim> result) {
  size_t rank = windows.taps.size();
  Layout layout = x.axes;
  Sliding sliding;
  if (rank == 1) {
    layout.insert(layout.begin() + 1, Group());
    sliding = {{}, {1}, {1}, {1}, {1}, {0, 0}};
  }
  if (rank < 1 || rank > 3 || !x.suits(layout) || !result.back().constant())
    return std::nullopt;
  sliding.input = x.in(layout);
  for (size_t axis : llvm::seq(rank)) {
    int64_t place = std::ssize(sliding.taps) + 1;
    int64_t stride = windows.strides[axis];
    int64_t span = windows.span(axis).offset();
    Dim length = sliding.input.shape[place];
    std::optional<int64_t> low = windows.low[axis].constant();
    std::optional<int64_t> high =
        low ? paddingAfter(length + *low, result[axis + 1], span, stride, facts) : std::nullopt;
    if (!high || (*high < 0 && !length.constant()) ||
        std::max({*low, *high, stride, span + windows.dilations[axis]}) > largestKernel)
      return std::nullopt;
    int64_t start = std::max<int64_t>(-*low, 0);
    length = length - start + std::min<int64_t>(*high, 0);
    if (facts.proves(le(length, 0)))
      return std::nullopt;
    sliding.input = slice(sliding.input, place, start, length);
    sliding.positions.push_back(result[axis + 1]);
    sliding.taps.push_back(windows.taps[axis].offset());
    sliding.strides.push_back(stride);
    sliding.dilations.push_back(windows.dilations[axis]);
    sliding.padding.append({*low + start, std::max<int64_t>(*high, 0)});
  }
  return sliding;
}

Wire Lowering::convolve(StringRef name, const Sliding &sliding, const Wire &weights, Dim filters,
                        std::pair<double, double> zeroPoints) {
  const Wire &input = sliding.input;
  DType dtype = isFloat(input.dtype) ? input.dtype : DType::I32;
  return code.op(name,
                 {input.value, weights.value, code.filled(filters, 0, dtype).value,
                  code.filled(Dim(1), zeroPoints.first, input.dtype).value,
                  code.filled(Dim(1), zeroPoints.second, weights.dtype).value},
                 joined(input.shape.front(), sliding.positions, filters), dtype,
                 {code.numbers("pad", sliding.padding),
                  code.numbers("stride", sliding.strides),
                  code.numbers("dilation", sliding.dilations),
                  {"acc_type", mlir::TypeAttr::get(code.types.element(accumulatorOf(dtype)))}});
}

void Lowering::lowerPool(GenerateOp op) {
  exporters::Pooling pool = exporters::poolOf(op, facts);
  DType dtype = demoted(op);
  bool isMax = pool.function == Function::Max;
  std::optional<Sliding> sliding;
  if ((isFloat(dtype) || (isMax && bytesOf(dtype) == 1 && isInteger(dtype))) &&
      pool.windows.taps.size() < 3 && !viewOf(pool.input).isEmpty())
    sliding = slide(viewOf(pool.input), pool.windows, shapeOf(op));
  // TOSA's pools have no dilation, and no window that is all padding.
  bool isPlain = sliding && llvm::all_of(llvm::seq(4), [&](int side) {
                   return sliding->dilations[side / 2] == 1 &&
                          sliding->padding[side] < sliding->taps[side / 2];
                 });
  if (!sliding || (isMax && !isPlain))
    return lowerAs(op, [&] {
      Tensor patches = patchesOf(tensorOf(pool.input), pool.windows, shapeOf(op),
                                 constant(identityOf(pool.function, dtypeOf(op))));
      Axes taps;
      for (int64_t axis : llvm::seq(std::ssize(pool.windows.taps)))
        taps.push_back(2 * axis + 2);
      return tenon::reshape(tenon::reduce(pool.function, patches, taps), shapeOf(op));
    });

  const Wire &input = sliding->input;
  auto asResult = [&](const Wire &wire) { return View::of(wire).reshaped(shapeOf(op)); };
  Dim channels = input.shape.back();
  Dims shape = joined(input.shape.front(), sliding->positions, channels);
  SmallVector<mlir::NamedAttribute> attributes = {code.numbers("kernel", sliding->taps),
                                                  code.numbers("stride", sliding->strides),
                                                  code.numbers("pad", sliding->padding)};
  if (isMax) {
    auto ordered = [&](const Wire &x) { return isUnsigned(dtype) ? flipSign(x) : x; };
    return define(op, asResult(ordered(code.op("max_pool2d", ordered(input).value, shape,
                                               input.dtype, attributes))));
  }
  // MLIR averages only images of constant size.
  if (!isPlain || countDynamic(ArrayRef(input.shape).drop_front()) > 0) {
    Wire ones = code.filled({sliding->taps[0], sliding->taps[1], channels, 1}, 1, dtype);
    return define(op, asResult(convolve("depthwise_conv2d", *sliding, ones, channels)));
  }
  mlir::Value zero = code.filled(Dim(1), 0, dtype).value;
  attributes.emplace_back("acc_type", mlir::TypeAttr::get(code.builder.getF32Type()));
  Wire means = code.op("avg_pool2d", {input.value, zero, zero}, shape, dtype, attributes);
  Array counts = arrays::convert(
      countsOf(input.shape, sliding->positions, sliding->taps, sliding->strides, sliding->padding),
      dtype);
  define(op, asResult(means * code.constant(counts)));
  averages[op] = {asResult(means),
                  counts.viewed(dtype, counts.shape().take_back(shapeOf(op).size()))};
}

std::optional<View> Lowering::averageOf(MapOp op) const {
  auto found = averages.find(op.getOperand(0));
  auto repeat = op.getOperand(1).getDefiningOp<BroadcastOp>();
  mlir::Value divisor = repeat ? repeat.getInput() : op.getOperand(1);
  if (found == averages.end() || !isConstantTensor(divisor))
    return std::nullopt;
  Array given = evaluateWeight(divisor);
  Sizes shape(found->second.counts.shape());
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(given.shape())))
    size = std::max(size, other);
  Array a = arrays::broadcast(given, shape), b = arrays::broadcast(found->second.counts, shape);
  return std::memcmp(a.data(), b.data(), a.bytes()) == 0 ? std::optional(found->second.quotients)
                                                         : std::nullopt;
}

View Lowering::withRepeatsAsResize(const View &result) {
  if (result.axes.size() != 4 || result.combine)
    return result;
  DType dtype = result.sources.front().wire.dtype;
  for (int64_t axis : {1, 2}) {
    View small = result;
    Resize resize;
    auto takeRepeat = [&](int side) {
      Group &group = small.axes[axis + side];
      if (group.size() < 2 || result.varies(group.back()) || !result.varies(group.end()[-2]) ||
          !result.sizeOf(group).constant())
        return false;
      int64_t times = result.sizes[group.pop_back_val()].offset();
      resize.lines[side] = {2 * times, 2, 1 - times, result.sizeOf(group).offset() * times};
      return resize.lines[side].isAllowed(result.sizeOf(group).offset());
    };
    if ((isFloat(dtype) || dtype == DType::I8) && takeRepeat(0) && takeRepeat(1) &&
        countDynamic(ArrayRef(result.shapeOf(result.axes)).drop_front(axis)) == 0)
      return resized(small, axis, resize);
  }
  return result;
}

void Lowering::lowerResize(mlir::Operation *op) {
  auto [axis, resize] = resizeOf(op);
  define(op->getResult(0), resized(viewOf(op->getOperand(0)), axis, resize));
}

} // namespace tenon::tosa
