/// Matrix products and convolutions, as named ops.

#include "dim/Joined.h"
#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {
namespace {

/// Whether its product can be split into it again by a division.
bool hasOneUnknown(ArrayRef<Dim> dims) {
  return llvm::count_if(dims, [](Dim dim) { return !dim.constant(); }) <= 1;
}

constexpr llvm::StringLiteral plainConvolutions[] = {
    "linalg.conv_1d_nwc_wcf", "linalg.conv_2d_nhwc_hwcf", "linalg.conv_3d_ndhwc_dhwcf"};
/// With an `m` at the end, each channel has several filters.
constexpr llvm::StringLiteral depthwiseConvolutions[] = {"linalg.depthwise_conv_1d_nwc_wc",
                                                         "linalg.depthwise_conv_2d_nhwc_hwc",
                                                         "linalg.depthwise_conv_3d_ndhwc_dhwc"};

} // namespace

Value Lowering::addProduct(ValueRange elements, DType dtype) {
  DType wide = accumulatorOf(dtype);
  Value left = convertScalar(code, types, elements[0], dtype, wide);
  Value right = convertScalar(code, types, elements[1], dtype, wide);
  Value product = applyFunction(code, types, Function::Mul, {left, right}, wide, wide);
  return applyFunction(code, types, Function::Add, {elements[2], product}, wide, wide);
}

Value Lowering::sumOfProducts(StringRef name, ValueRange factors, ArrayRef<Dim> shape, DType dtype,
                              Attributes attributes) {
  Value zeros = tensors.filled(shape, identity(Function::Add, dtype));
  Value sums = tensors.structured(name, factors, zeros, attributes,
                                  [&](ValueRange elements) { return addProduct(elements, dtype); });
  return rounded(sums, shape, dtype);
}

void Lowering::lower(MatmulOp op) {
  ArrayRef<Dim> left = shapeOf(op.getLeft());
  ArrayRef<Dim> right = shapeOf(op.getRight());
  if (hasNoElements(left))
    return define(op, code.zero(elementType(op)));

  // Leading axes are merged where that is undone without two dynamic sizes.
  bool isShared = right.size() == 2;
  Dims batch(left.drop_back(2));
  Dim rows = left[left.size() - 2];
  if (isShared && hasOneUnknown(left.drop_back())) {
    rows = product(left.drop_back());
    batch.clear();
  } else if (hasOneUnknown(batch)) {
    batch = {product(batch)};
  }

  int64_t m = std::ssize(batch), n = m + 1, k = m + 2;
  auto mapOf = [&](bool isBatched, int64_t first, int64_t second) {
    Axes axes = firstAxes(isBatched ? batch.size() : 0);
    axes.append({first, second});
    return tensors.mapOf(batch.size() + 3, axes);
  };
  mlir::NamedAttribute maps(
      "indexing_maps",
      code.getAffineMapArrayAttr({mapOf(true, m, k), mapOf(!isShared, k, n), mapOf(true, m, n)}));
  Value a = tensors.reshape(whole(op.getLeft()), left, joined(batch, {rows, left.back()}));
  Value b = tensors.reshape(whole(op.getRight()), right,
                            isShared ? Dims(right) : joined(batch, right.take_back(2)));
  Dims shape = joined(batch, {rows, right.back()});
  StringRef name = m == 0 ? "linalg.matmul" : m == 1 ? "linalg.batch_matmul" : "linalg.contract";
  define(op, tensors.reshape(sumOfProducts(name, {a, b}, shape, dtypeOf(op), maps), shape,
                             shapeOf(op)));
}

void Lowering::lower(ConvolutionOp op) {
  ArrayRef<Dim> filter = shapeOf(op.getWeights());
  ArrayRef<Dim> taps = filter.drop_back(2);
  if (hasNoElements(filter))
    return define(op, code.zero(elementType(op)));
  if (taps.empty() || taps.size() > std::size(plainConvolutions))
    return lowerByElements(op);

  Dims padded;
  Value input = padForWindows(
      op.getInput(),
      {Dims(taps), Sizes(op.getStrides()), Sizes(op.getDilations()), Dims(op.getLow())},
      shapeOf(op), code.zero(elementType(op)), padded);
  auto attributes = attributesOf(op.getStrides(), op.getDilations());
  int64_t groups = op.getGroups();
  if (groups == 1)
    return define(op,
                  sumOfProducts(plainConvolutions[taps.size() - 1], {input, whole(op.getWeights())},
                                shapeOf(op), dtypeOf(op), attributes));
  if (filter[taps.size()] != 1)
    return define(op, convolveGroups(op, input, padded));

  Dims channels = {groups};
  std::string name = depthwiseConvolutions[taps.size() - 1].str();
  if (filter.back() != groups) {
    channels.push_back(facts.simplify(floorDiv(filter.back(), groups)));
    name += 'm';
  }
  Value weights = tensors.reshape(whole(op.getWeights()), filter, joined(taps, channels));
  Dims shape = joined(shapeOf(op).drop_back(), channels);
  define(op, tensors.reshape(sumOfProducts(name, {input, weights}, shape, dtypeOf(op), attributes),
                             shape, shapeOf(op)));
}

Value Lowering::convolveGroups(ConvolutionOp op, Value input, ArrayRef<Dim> padded) {
  ArrayRef<Dim> filter = shapeOf(op.getWeights());
  int64_t rank = std::ssize(filter) - 2;
  Dim groups = op.getGroups();
  Dim channels = filter[rank];
  Dim filters = facts.simplify(floorDiv(filter.back(), groups));
  // Only two spatial axes have a named op, so a single one gets another of size 1.
  Dims unit(rank == 1 ? 1 : 0, 1);
  Sizes strides(op.getStrides()), dilations(op.getDilations());
  strides.append(unit.size(), 1);
  dilations.append(unit.size(), 1);
  rank += std::ssize(unit);

  input = tensors.reshape(input, padded, joined(padded.drop_back(), unit, {groups, channels}));
  Dims split = joined(filter.drop_back(2), unit, {channels, groups, filters});
  Axes order = {rank + 1, rank + 2};
  llvm::append_range(order, llvm::seq(rank + 1));
  Value weights =
      tensors.transpose(tensors.reshape(whole(op.getWeights()), filter, split), split, order);
  Dims shape = joined(shapeOf(op).drop_back(), unit, {groups, filters});
  DType dtype = dtypeOf(op);
  if (rank == 2)
    return tensors.reshape(sumOfProducts("linalg.conv_2d_nhwgc_gfhwc", {input, weights}, shape,
                                         dtype, attributesOf(strides, dilations)),
                           shape, shapeOf(op));

  // The loops are the result's axes, then the taps, then the channel.
  int64_t loops = 2 * rank + 4;
  auto loop = [&](int64_t position) { return code.getAffineDimExpr(position); };
  SmallVector<mlir::AffineExpr> read = {loop(0)};
  for (int64_t axis : llvm::seq(rank))
    read.push_back(loop(1 + axis) * strides[axis] + loop(rank + 3 + axis) * dilations[axis]);
  read.append({loop(rank + 1), loop(loops - 1)});
  Value sums =
      tensors.generic({input, weights}, tensors.filled(shape, identity(Function::Add, dtype)),
                      {mlir::AffineMap::get(loops, 0, read, code.getContext()),
                       tensors.mapOf(loops, llvm::to_vector(llvm::seq(rank + 1, loops))),
                       tensors.mapOf(loops, firstAxes(shape.size()))},
                      [&](ValueRange elements) { return addProduct(elements, dtype); });
  return tensors.reshape(rounded(sums, shape, dtype), shape, shapeOf(op));
}

} // namespace tenon::linalg
