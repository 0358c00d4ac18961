/// Each op's answer to the question "what is the element at this index?".

#include "core/builder/Builder.h"

namespace tenon {
namespace {

/// The element at `index`, which may lie outside `x` along the axes from `first` up to `last`.
Tensor loadOr(Tensor x, Index index, size_t first, size_t last, function_ref<Tensor()> outside) {
  SmallVector<Condition> inside;
  for (size_t axis : llvm::seq(first, last))
    llvm::append_values(inside, ge(index[axis], 0), lt(index[axis], shapeOf(valueOf(x))[axis]));
  return ifElse(
             holds(inside), [&] { return Tensors{x.at(index)}; },
             [&] { return Tensors{outside()}; })
      .front();
}

/// Halves the parts at each step, so that many of them do not nest deeply.
Tensor pickPart(ArrayRef<Tensor> parts, int64_t axis, Dims index) {
  if (parts.size() == 1)
    return parts.front().at(index);
  ArrayRef<Tensor> front = parts.take_front(parts.size() / 2);
  Dims rest = index;
  for (Tensor part : front)
    rest[axis] = rest[axis] - part.dim(axis);
  return ifElse(
             holds(lt(rest[axis], 0)), [&] { return Tensors{pickPart(front, axis, index)}; },
             [&] { return Tensors{pickPart(parts.drop_front(front.size()), axis, rest)}; })
      .front();
}

Tensor sumOfProducts(ArrayRef<Dim> extents, DType dtype, function_ref<Tensors(Index)> factors) {
  DType wide = accumulatorOf(dtype);
  return convert(foldOver(Function::Add, extents, scalar(0, wide),
                          [&](Index index) {
                            Tensors pair = factors(index);
                            return convert(pair[0], wide) * convert(pair[1], wide);
                          }),
                 dtype);
}

} // namespace

Dim LoadOp::getAddress() { return linearize(getIndex(), shapeOf(getInput())); }

Tensor IotaOp::buildElement(Index index) { return fromDim(index[0]); }

Tensor FromDimsOp::buildElement(Index index) {
  ArrayRef<Dim> values = getValues();
  Dim position = simplify(linearize(index, shapeOf(*this)));
  Tensor element = fromDim(values.empty() ? Dim(0) : values.back());
  for (size_t other = 0; other + 1 < values.size(); ++other)
    element = where(holds(eq(position, other)), fromDim(values[other]), element);
  return convert(element, dtypeOf(*this));
}

Tensor ReshapeOp::buildElement(Index index) {
  Tensor input = tensorOf(getInput());
  return input.at(reshapeIndex(index, tensorOf(*this).shape(), input.shape()));
}

Tensor RefineOp::buildElement(Index index) { return tensorOf(getInput()).at(index); }

Tensor TransposeOp::buildElement(Index index) {
  Dims source(index.size());
  for (auto [position, axis] : llvm::zip_equal(index, getPermutation()))
    source[axis] = position;
  return tensorOf(getInput()).at(source);
}

Tensor BroadcastOp::buildElement(Index index) {
  return tensorOf(getInput()).at(broadcastIndex(index, shapeOf(*this), shapeOf(getInput())));
}

Tensor SliceOp::buildElement(Index index) {
  Dims source;
  for (auto [position, start, step] : llvm::zip_equal(index, getStarts(), getSteps()))
    source.push_back(start + position * step);
  return tensorOf(getInput()).at(source);
}

Tensor PadOp::buildElement(Index index) {
  Dims source;
  for (auto [position, low] : llvm::zip_equal(index, getLow()))
    source.push_back(position - low);
  return loadOr(tensorOf(getInput()), source, 0, source.size(),
                [&] { return tensorOf(getValue()).at({}); });
}

Tensor ConcatOp::buildElement(Index index) {
  return pickPart(tensorsOf(getParts()), getAxis(), Dims(index));
}

Tensor MapOp::buildOn(ArrayRef<Tensor> operands) {
  if (getFunction() == Function::Convert)
    return convert(operands[0], dtypeOf(*this));
  if (getFunction() == Function::Bitcast)
    return bitcast(operands[0], dtypeOf(*this));
  return map(getFunction(), SmallVector<Operand>(operands.begin(), operands.end()));
}

Tensor MapOp::buildElement(Index index) {
  return buildOn(
      llvm::map_to_vector(getInputs(), [&](mlir::Value x) { return tensorOf(x).at(index); }));
}

Tensor GatherOp::buildElement(Index index) {
  Tensor input = tensorOf(getInput());
  Tensor indices = tensorOf(getIndices());
  Dims source(index.take_front(getAxis()));
  source.push_back(
      checkedIndex(indices.at(index.slice(getAxis(), indices.rank())), input.dim(getAxis())));
  llvm::append_range(source, index.drop_front(getAxis() + indices.rank()));
  return input.at(source);
}

Tensor ReduceOp::buildElement(Index index) {
  Tensor input = tensorOf(getInput());
  DType wide = accumulatorOf(input.dtype());
  Dims extents = llvm::map_to_vector<4>(getAxes(), [&](int64_t axis) { return input.dim(axis); });
  auto term = [&](Index inner) {
    Dims source(index);
    for (auto [axis, position] : llvm::zip_equal(getAxes(), inner))
      source[axis] = position;
    return convert(input.at(source), wide);
  };
  return convert(foldOver(getFunction(), extents, constant(identityOf(getFunction(), wide)), term),
                 input.dtype());
}

Tensor MatmulOp::buildElement(Index index) {
  Tensor left = tensorOf(getLeft());
  Tensor right = tensorOf(getRight());
  return sumOfProducts(left.dim(-1), left.dtype(), [&](Index inner) -> Tensors {
    Dims row(index);
    Dims column(index.take_back(right.rank()));
    row.back() = column[column.size() - 2] = inner[0];
    return {left.at(row), right.at(column)};
  });
}

Tensor ConvolutionOp::buildInput(Tensor input, Index position, Index tap, Dim channel,
                                 double padding) {
  Dims source = {position.front()};
  for (auto [axis, offset] : llvm::enumerate(tap))
    source.push_back(position[axis + 1] * getStrides()[axis] + offset * getDilations()[axis] -
                     getLow()[axis]);
  source.push_back(channel);
  return loadOr(input, source, 1, tap.size() + 1, [&] { return scalar(padding, input.dtype()); });
}

Tensor ConvolutionOp::buildElement(Index index) {
  Tensor weights = tensorOf(getWeights());
  Dims extents = weights.shape();
  Dim group = floorDiv(index.back(), floorDiv(extents.pop_back_val(), getGroups()));
  return sumOfProducts(extents, weights.dtype(), [&](Index inner) -> Tensors {
    Dims position(inner);
    position.push_back(index.back());
    return {buildInput(tensorOf(getInput()), index, inner.drop_back(),
                       group * extents.back() + inner.back()),
            weights.at(position)};
  });
}

} // namespace tenon
