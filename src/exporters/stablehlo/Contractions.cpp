/// Matrix products, convolutions and pools.

#include "dim/Joined.h"
#include "exporters/ByteProducts.h"
#include "exporters/stablehlo/Lowering.h"
#include "exporters/whole/Rewriting.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon::stablehlo {
namespace {

/// The operand of the `convert` that `tensor` is a view of, or else null.
Value convertedFrom(Value tensor) {
  mlir::Operation *op = tensor.getDefiningOp();
  StringRef name = op ? op->getName().stripDialect() : "";
  if (name == "convert")
    return op->getOperand(0);
  return llvm::is_contained({"reshape", "transpose", "broadcast_in_dim"}, name)
             ? convertedFrom(op->getOperand(0))
             : Value();
}

mlir::NamedAttribute paddingOf(Code &code, ArrayRef<int64_t> pairs) {
  auto type = mlir::RankedTensorType::get({std::ssize(pairs) / 2, 2}, code.getI64Type());
  return {"padding", mlir::DenseIntElementsAttr::get(type, pairs)};
}

/// With `filler` for the batch and for the channels.
Sizes around(ArrayRef<int64_t> spatial, ArrayRef<int64_t> filler) {
  return llvm::to_vector<4>(llvm::concat<const int64_t>(filler, spatial, filler));
}

} // namespace

std::pair<Value, Value> Lowering::factorsOf(mlir::Operation *op) {
  if (Value left = bytesBehind(op->getOperand(0)), right = bytesBehind(op->getOperand(1));
      left && right)
    return {whole(left), whole(right)};
  // IREE 3.14 moves a widening into the product, where it takes every integer to be signed.
  auto guarded = [&](Value tensor) {
    Value narrow = convertedFrom(tensor);
    return narrow && !isa<mlir::FloatType>(elementOf(narrow)) ? code.barrier(tensor) : tensor;
  };
  return {guarded(whole(op->getOperand(0))), guarded(whole(op->getOperand(1)))};
}

/// By default, a GPU or a TPU may round the factors of f32 to fewer bits.
SmallVector<mlir::NamedAttribute> Lowering::precisionOf(mlir::Operation *op) {
  if (types.demoted(dtypeOf(op->getResult(0))) != DType::F32)
    return {};
  mlir::Attribute highest = code.attribute("precision HIGHEST");
  return {{"precision_config", code.getArrayAttr({highest, highest})}};
}

void Lowering::lower(MatmulOp op) {
  ArrayRef<Dim> from = shapeOf(op.getLeft());
  auto [left, right] = factorsOf(op);
  Dims shape(shapeOf(op));
  Axes axes = firstAxes(shape.size());
  // Without a batch axis, IREE 3.14 would merge the rows by a `dynamic_reshape`, which it lacks.
  if (ArrayRef<Dim> matrix = shapeOf(op.getRight());
      !usesDynamicOps && matrix.size() < from.size() && !(isStatic(from) && isStatic(matrix))) {
    auto batched = [&](Value tensor, ArrayRef<Dim> own) {
      Axes moved = llvm::to_vector<4>(llvm::seq<int64_t>(1, std::ssize(own) + 1));
      return tensors.materialize({tensor, moved}, joined(Dim(1), own));
    };
    left = batched(left, from);
    right = batched(right, matrix);
    shape.insert(shape.begin(), 1);
    axes.insert(axes.begin(), noAxis);
  }

  int64_t batchRank = tensorTypeOf(right).getRank() - 2;
  std::string text = "dot<";
  if (batchRank > 0)
    text += tenon::format("lhs_batching_dimensions = {0}, rhs_batching_dimensions = {0}, ",
                          bracketed(firstAxes(batchRank)));
  text += tenon::format("lhs_contracting_dimensions = [{0}], rhs_contracting_dimensions = [{1}]>",
                        shape.size() - 1, batchRank);
  auto attributes = precisionOf(op);
  attributes.emplace_back("dot_dimension_numbers", code.attribute(text));
  Value sums = code.hlo("dot_general", {left, right},
                        tensorType(shape, types.element(accumulatorOf(dtypeOf(op)))), attributes);
  define(op, View{code.convert(sums, types.element(dtypeOf(op))), axes});
}

Value Lowering::slideOver(Value input, ArrayRef<Dim> from, const Windows &windows,
                          ArrayRef<Dim> shape, Value scalar, bool takesPadding,
                          function_ref<Value(Value, ArrayRef<int64_t>, ArrayRef<Dim>)> slide) {
  Dims low(from.size(), 0), padded(from), positions(shape), pairs;
  for (size_t axis : llvm::seq(windows.taps.size())) {
    // IREE 3.14 miscounts the windows where there are none.
    Dim wanted = facts.simplify(max(shape[axis + 1], 1));
    Dim high = windows.high(axis, from[axis + 1], wanted, facts);
    if (!high.constant())
      high = windows.high(axis, from[axis + 1], shape[axis + 1], facts) + windows.span(axis);
    low[axis + 1] = windows.low[axis];
    Dim size = padded[axis + 1] = facts.simplify(from[axis + 1] + windows.low[axis] + high);
    positions[axis + 1] =
        facts.simplify(floorDiv(size - windows.span(axis), windows.strides[axis]) + 1);
    llvm::append_values(pairs, windows.low[axis], high);
  }
  if (!takesPadding || !isStatic(pairs) || hasNoElements(from)) {
    input = tensors.pad(input, from, low, padded, scalar);
    pairs.assign(pairs.size(), 0);
  }
  Value all = slide(input, llvm::map_to_vector(pairs, std::mem_fn(&Dim::offset)), positions);
  return tensors.slice(all, positions, Dims(shape.size(), 0), shape);
}

void Lowering::lower(ConvolutionOp op) {
  ArrayRef<Dim> filter = shapeOf(op.getWeights());
  Type wide = types.element(accumulatorOf(dtypeOf(op)));
  auto [input, kernel] = factorsOf(op);
  // IREE 3.14 takes a depthwise one only if its operands have the type of its result.
  if (filter.end()[-2] == 1 && filter.back() == op.getGroups())
    for (Value *factor : {&input, &kernel})
      if (*factor = code.convert(*factor, wide); convertedFrom(*factor))
        *factor = code.barrier(*factor);

  Windows windows = windowsOf(op);
  std::string spatial =
      llvm::join(llvm::map_range(firstAxes(windows.taps.size()),
                                 [](int64_t axis) { return std::to_string(axis); }),
                 ", ");
  auto convolve = [&](Value padded, ArrayRef<int64_t> padding, ArrayRef<Dim> shape) {
    auto attributes = precisionOf(op);
    llvm::append_values(
        attributes, paddingOf(code, padding), code.list("window_strides", windows.strides),
        code.list("rhs_dilation", windows.dilations),
        code.number("feature_group_count", op.getGroups()), code.number("batch_group_count", 1));
    attributes.emplace_back(
        "dimension_numbers",
        code.attribute(tenon::format("conv<[b, {0}, f]x[{0}, i, o]->[b, {0}, f]>", spatial)));
    return code.hlo("convolution", {padded, kernel}, tensorType(shape, wide), attributes);
  };
  Value sums = slideOver(input, shapeOf(op.getInput()), windows, shapeOf(op),
                         code.convert(code.integer(0), elementOf(input)), true, convolve);
  define(op, code.convert(sums, types.element(dtypeOf(op))));
}

void Lowering::lower(GenerateOp op) {
  Pooling pool = poolOf(op, facts);
  ArrayRef<Dim> from = shapeOf(pool.input);
  Value neutral = identity(pool.function, dtypeOf(op));
  auto reduce = [&](Value padded, ArrayRef<int64_t> padding, ArrayRef<Dim> shape) {
    Sizes taps = llvm::map_to_vector<4>(pool.windows.taps, std::mem_fn(&Dim::offset));
    return code.combining("reduce_window", {padded, neutral}, tensorType(shape, elementOf(padded)),
                          {code.list("window_dimensions", around(taps, 1)),
                           code.list("window_strides", around(pool.windows.strides, 1)),
                           code.list("window_dilations", around(pool.windows.dilations, 1)),
                           paddingOf(code, around(padding, {0, 0}))},
                          pool.function, dtypeOf(op));
  };
  // IREE 3.14 takes the padding only with static shapes.
  define(op, slideOver(whole(pool.input), from, pool.windows, shapeOf(op), neutral,
                       isStatic(from) || usesDynamicOps, reduce));
}

} // namespace tenon::stablehlo
