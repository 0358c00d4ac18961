/// Matrix products and convolutions.

#include "dim/Joined.h"
#include "exporters/ByteProducts.h"
#include "exporters/tosa/Lowering.h"
#include "exporters/tosa/preparation/Expansions.h"

namespace tenon::tosa {
namespace {

/// With more groups, a convolution is one product of patches, and not an op for each.
constexpr int64_t mostSeparateGroups = 128;

/// Which factors a product has in both operands, and in only one.
struct Roles {
  Group batch, rows, columns;
};

Group constantsFirst(const View &view, const Group &group) {
  Group sorted;
  for (bool isDynamic : {false, true})
    llvm::copy_if(group, std::back_inserter(sorted),
                  [&](int64_t factor) { return view.isDynamic(factor) == isDynamic; });
  return sorted;
}

Roles rolesOf(const View &left, const View &right) {
  const Group &depth = left.axes.back();
  Group shared = flattened(Layout(ArrayRef(left.axes).drop_back(2)));
  auto isShared = [&](int64_t factor) { return llvm::is_contained(shared, factor); };
  Roles roles;
  for (int64_t factor : flattened(left.layout()))
    if (!llvm::is_contained(depth, factor))
      (isShared(factor) && right.varies(factor) ? roles.batch : roles.rows).push_back(factor);
  for (int64_t factor : flattened(right.layout()))
    if (isShared(factor) ? !left.varies(factor) : llvm::is_contained(right.axes.back(), factor))
      roles.columns.push_back(factor);

  // Slices can be joined along an axis whose constant factors come first.
  if (!left.suits({roles.batch, roles.rows, depth}) ||
      !right.suits({roles.batch, right.axes.end()[-2], roles.columns}))
    return {constantsFirst(left, roles.batch), constantsFirst(left, roles.rows),
            constantsFirst(right, roles.columns)};
  return roles;
}

} // namespace

std::optional<Lowering::Factor> Lowering::factorOf(mlir::Value operand) const {
  if (isFloat(dtypeOf(operand)))
    return Factor{operand};
  Factor factor;
  if (auto map = operand.getDefiningOp<MapOp>(); map && map.getFunction() == Function::Sub) {
    factor.zeroPoint = tensorOf(map.getOperand(1)).uniformValue().value_or(INFINITY);
    operand = map.getOperand(0);
  }
  factor.value = exporters::bytesBehind(operand);
  return factor.value && factor.zeroPoint >= INT8_MIN && factor.zeroPoint <= INT8_MAX
             ? std::optional(factor)
             : std::nullopt;
}

void Lowering::lower(MatmulOp op) {
  if (viewOf(op.getLeft()).isEmpty())
    return define(op, zerosLike(op));
  std::optional<Factor> a = factorOf(op.getLeft()), b = factorOf(op.getRight());
  if (!a || !b)
    return lowerAs(op, [&] {
      Tensor terms = unsqueeze(tensorOf(op.getLeft()), -1) * unsqueeze(tensorOf(op.getRight()), -3);
      return squeeze(tenon::reduce(Function::Add, terms, -2), -2);
    });

  ArrayRef<Dim> batch = shapeOf(op).drop_back(2);
  View operands[] = {viewOf(a->value), viewOf(b->value).broadcasted(
                                           joined(batch, shapeOf(op.getRight()).take_back(2)))};
  align(operands, llvm::to_vector(llvm::seq(std::ssize(batch))));
  const auto &[left, right] = operands;
  auto [both, rows, columns] = rolesOf(left, right);
  const Group &depth = left.axes.back();
  std::pair zeroPoints(a->zeroPoint, b->zeroPoint);
  Wire weights = right.in({both, right.axes.end()[-2], columns});

  View result = left;
  auto inResult = [&](int64_t factor) {
    return llvm::is_contained(right.axes.back(), factor) ? factor + std::ssize(left.sizes) : factor;
  };
  llvm::append_range(result.sizes, right.sizes);
  result.axes.back() = llvm::map_to_vector<4>(right.axes.back(), inResult);
  llvm::transform(columns, columns.begin(), inResult);

  // An image with several dynamic dims has to keep its rank.
  Layout pixels = left.layout();
  if (const auto *channels = llvm::find(pixels, depth);
      pixels.size() == 4 && channels != pixels.end() && countDynamic(left.shapeOf(pixels)) > 1 &&
      both.empty() && countDynamic(weights.shape) == 0) {
    pixels.erase(channels);
    pixels.push_back(depth);
    Wire input = left.in(pixels);
    Sliding sliding{input, {input.shape[1], input.shape[2]}, {1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}};
    Dims filters = {weights.shape[2], 1, 1, weights.shape[1]};
    pixels.back() = columns;
    return define(op, result.heldIn(convolve("conv2d", sliding,
                                             reshape(transpose(weights, {0, 2, 1}), filters),
                                             filters.front(), zeroPoints),
                                    pixels));
  }

  Wire input = left.in({both, rows, depth});
  Wire sums =
      code.op("matmul",
              {input.value, weights.value, code.filled(Dim(1), a->zeroPoint, input.dtype).value,
               code.filled(Dim(1), b->zeroPoint, weights.dtype).value},
              {input.shape[0], input.shape[1], weights.shape[2]}, accumulatorOf(demoted(op)));
  define(op, result.heldIn(cast(sums, demoted(op)), {both, rows, columns}));
}

void Lowering::lower(ConvolutionOp op) {
  if (viewOf(op.getInput()).isEmpty() || viewOf(op.getWeights()).isEmpty())
    return define(op, zerosLike(op));
  ArrayRef<Dim> filter = shapeOf(op.getWeights());
  exporters::Windows windows = exporters::windowsOf(op);
  auto groups = static_cast<int64_t>(op.getGroups());
  bool isDepthwise = groups > 1 && filter.end()[-2] == 1 && windows.taps.size() < 3;
  std::optional<Factor> a = factorOf(op.getInput()), b = factorOf(op.getWeights());
  std::optional<Sliding> sliding;
  if (a && b && countDynamic(filter) == 0 && (isDepthwise || groups <= mostSeparateGroups))
    sliding = slide(viewOf(a->value), windows, shapeOf(op));
  if (!sliding)
    return lowerAs(op, [&] {
      auto centred = [&](Tensor x, const Factor &factor) {
        x = tenon::convert(x, dtypeOf(op));
        return factor.zeroPoint == 0 ? x : x - factor.zeroPoint;
      };
      Factor input = a && b ? *a : Factor{op.getInput()};
      Factor weights = a && b ? *b : Factor{op.getWeights()};
      Tensor x = tensorOf(input.value);
      Tensor patches = patchesOf(x, windows, shapeOf(op), scalar(input.zeroPoint, x.dtype()));
      auto [rows, columns] = asMatrices(patches, tensorOf(weights.value), groups);
      return tenon::reshape(moveAxis(matmul(centred(rows, input), centred(columns, weights)), 0, 1),
                            shapeOf(op));
    });

  std::pair zeroPoints(a->zeroPoint, b->zeroPoint);
  Dims taps(sliding->taps.begin(), sliding->taps.end());
  Dim channels = filter.end()[-2], filters = floorDiv(filter.back(), groups);
  if (isDepthwise) {
    View weights = viewOf(b->value).reshaped(joined(taps, {groups, filters}));
    Wire sums =
        convolve("depthwise_conv2d", *sliding, weights.in(weights.axes), filter.back(), zeroPoints);
    return define(op, View::of(sums).reshaped(shapeOf(op)));
  }
  View weights = viewOf(b->value).reshaped(joined(taps, filter.take_back(2)));
  std::ranges::rotate(weights.axes, weights.axes.end() - 1);
  Wire all = weights.in(weights.axes), input = sliding->input;
  int64_t last = input.rank() - 1;
  Wires parts;
  for (int64_t group : llvm::seq(groups)) {
    sliding->input = slice(input, last, group * channels.offset(), channels);
    parts.push_back(convolve(taps.size() == 2 ? "conv2d" : "conv3d", *sliding,
                             slice(all, 0, group * filters.offset(), filters), filters,
                             zeroPoints));
  }
  define(op, View::of(concat(parts, last)).reshaped(shapeOf(op)));
}

} // namespace tenon::tosa
