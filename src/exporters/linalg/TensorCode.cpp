#include "exporters/linalg/TensorCode.h"

#include "core/builder/Carry.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::linalg {

static Value firstOf(ValueRange elements) { return elements.front(); }

mlir::DenseI64ArrayAttr TensorCode::mixed(ArrayRef<Dim> list, Values &operands) {
  Sizes numbers;
  for (Dim dim : list) {
    numbers.push_back(dim.constant().value_or(mlir::ShapedType::kDynamic));
    if (!dim.constant())
      operands.push_back(dims(dim));
  }
  return code.getDenseI64ArrayAttr(numbers);
}

/// IREE copies a constant of up to 256 bytes into the kernels that read it.
static constexpr int64_t mostBfloatsInKernel = 128;

/// IREE 3.14's SPIR-V reads such a copy of `bf16` as zeros, so readers get it as `f32`.
Value TensorCode::smallBfloats(const Array &array) {
  auto widen = [](const llvm::APFloat &number) { return number.bitcastToAPInt().zext(32) << 16; };
  View wide{code.constant(mlir::cast<mlir::DenseElementsAttr>(types.dense(array))
                              .mapValues(code.getF32Type(), widen)),
            firstAxes(array.rank())};
  Type type = code.getBF16Type();
  Value result = pointwise(Dims(array.shape().begin(), array.shape().end()), type, wide,
                           [&](ValueRange x) { return code.arith("truncf", x[0], type); });
  widenings.add(result, wide);
  return result;
}

Value TensorCode::constant(const Array &array, StringRef name) {
  if (array.dtype() == DType::BF16 && array.count() <= mostBfloatsInKernel)
    return smallBfloats(array);
  if (array.count() <= largestInline)
    return code.constant(types.dense(array));
  if (array.dtype() != DType::Bool)
    return code.constant(types.resource(array, name));
  // Readers do not agree on how a resource packs `i1`.
  View bytes{code.constant(types.resource(array.viewed(DType::U8, array.shape()), name)),
             firstAxes(array.rank())};
  return pointwise(
      Dims(array.shape().begin(), array.shape().end()), code.getI1Type(), bytes,
      [&](ValueRange x) { return code.compare(Test::NotEqual, x[0], code.zero(x[0].getType())); });
}

Value TensorCode::empty(ArrayRef<Dim> shape, Type element) {
  Values sizes;
  mixed(shape, sizes);
  return code.value("tensor.empty", sizes, tensorType(shape, element));
}

Value TensorCode::filled(ArrayRef<Dim> shape, Value scalar) {
  return structured("linalg.fill", scalar, empty(shape, scalar.getType()), {}, firstOf);
}

Value TensorCode::cast(Value tensor, Type type) {
  if (tensor.getType() == type)
    return tensor;
  return rearranged(code.value("tensor.cast", tensor, type), tensor,
                    [](ValueRange index) { return Values(index); });
}

Value TensorCode::cast(Value tensor, ArrayRef<Dim> shape) {
  return cast(tensor, tensorType(shape, elementOf(tensor)));
}

Value TensorCode::sizeOf(Value tensor, int64_t axis) {
  return code.value("tensor.dim", {tensor, code.index(axis)}, code.getIndexType());
}

Value TensorCode::transpose(Value tensor, ArrayRef<Dim> from, ArrayRef<int64_t> permutation) {
  if (llvm::is_sorted(permutation))
    return tensor;
  Value result = empty(mlir::applyPermutation(from, permutation), elementOf(tensor));
  result = structured("linalg.transpose", tensor, result,
                      {{"permutation", code.getDenseI64ArrayAttr(permutation)}}, firstOf);
  return rearranged(result, tensor,
                    [inverse = mlir::invertPermutationVector(permutation)](ValueRange index) {
                      return Values(mlir::applyPermutation(SmallVector<Value>(index), inverse));
                    });
}

Value TensorCode::materialize(const View &view, ArrayRef<Dim> shape) {
  if (!isTensor(view.source))
    return filled(shape, view.source);
  if (mustGather(view, shape))
    return pointwise(shape, elementOf(view.source), view, firstOf);
  Dims from = sourceShape(view.axes, shape);
  Axes kept = view.axes;
  llvm::erase(kept, noAxis);
  Axes added = firstAxes(shape.size());
  llvm::erase_if(added, [&](int64_t axis) { return llvm::is_contained(kept, axis); });

  Value tensor = view.source;
  Axes sorted = kept;
  llvm::sort(sorted);
  if (sorted != kept) {
    Axes order = llvm::map_to_vector<4>(
        sorted, [&](int64_t axis) -> int64_t { return llvm::find(kept, axis) - kept.begin(); });
    Dims squeezed = sourceShape(kept, shape);
    tensor = transpose(reshape(tensor, from, squeezed), squeezed, order);
    from = sourceShape(sorted, shape);
  }
  if (llvm::all_of(added, [&](int64_t axis) { return shape[axis] == 1; }))
    return reshape(tensor, from, shape);
  tensor = reshape(tensor, from, sourceShape(sorted, shape));
  Value result = structured("linalg.broadcast", tensor, empty(shape, elementOf(tensor)),
                            {{"dimensions", code.getDenseI64ArrayAttr(added)}}, firstOf);
  return rearranged(result, tensor, [sorted](ValueRange index) {
    return llvm::map_to_vector<4>(sorted, [&](int64_t axis) { return index[axis]; });
  });
}

Value TensorCode::sliceOp(StringRef name, Values operands, Type type, ArrayRef<Dim> starts,
                          ArrayRef<Dim> shape, ArrayRef<Dim> steps) {
  SmallVector<size_t> counts(operands.size(), 1);
  SmallVector<mlir::NamedAttribute> attributes;
  auto add = [&](StringRef attribute, ArrayRef<Dim> list) {
    size_t before = operands.size();
    attributes.emplace_back(attribute, mixed(list, operands));
    counts.push_back(operands.size() - before);
  };
  add("static_offsets", starts);
  add("static_sizes", shape);
  add("static_strides", steps.empty() ? Dims(shape.size(), 1) : Dims(steps));
  attributes.push_back(code.segments(counts));
  return code.value(name, operands, type, attributes);
}

Value TensorCode::slice(Value tensor, ArrayRef<Dim> starts, ArrayRef<Dim> shape,
                        ArrayRef<Dim> steps) {
  // Only an empty slice starts at the end, which the verifier refuses.
  bool isPastEnd = false;
  for (auto [start, size] :
       llvm::zip(starts, mlir::cast<mlir::ShapedType>(tensor.getType()).getShape()))
    isPastEnd |= start.constant() && size >= 0 && start.offset() >= size;
  if (isPastEnd || hasNoElements(shape))
    return empty(shape, elementOf(tensor));
  Value result = sliceOp("tensor.extract_slice", {tensor}, tensorType(shape, elementOf(tensor)),
                         starts, shape, steps);
  return rearranged(result, tensor,
                    [this, starts = Dims(starts), steps = Dims(steps)](ValueRange index) {
                      return indexBeforeSlice(index, starts, steps);
                    });
}

Values TensorCode::indexBeforeSlice(ValueRange index, ArrayRef<Dim> starts, ArrayRef<Dim> steps) {
  Values moved(index);
  for (auto [axis, entry] : llvm::enumerate(moved)) {
    if (!steps.empty())
      entry = code.arith("muli", {entry, dims(steps[axis])});
    entry = code.arith("addi", {entry, dims(starts[axis])});
  }
  return moved;
}

Value TensorCode::gathered(const View &view, ArrayRef<Dim> starts, ArrayRef<Dim> shape,
                           ArrayRef<Dim> steps) {
  Value result = pointwise(shape, elementOf(view.source), {}, [&](ValueRange) {
    return extract(view, indexBeforeSlice(position(shape.size()), starts, steps));
  });
  widenings.add(result, {});
  return result;
}

Value TensorCode::insertSlice(Value part, Value tensor, ArrayRef<Dim> starts, ArrayRef<Dim> shape) {
  return sliceOp("tensor.insert_slice", {part, tensor}, tensor.getType(), starts, shape, {});
}

Value TensorCode::pad(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> low, ArrayRef<Dim> to,
                      Value scalar) {
  Dims starts, kept, before, after;
  for (auto [size, offset, wanted] : llvm::zip_equal(from, low, to)) {
    Dim high = facts.simplify(wanted - size - offset);
    bool onlyGrows = facts.proves(ge(offset, 0)) && facts.proves(ge(high, 0));
    starts.push_back(onlyGrows ? 0 : facts.simplify(clamp(-offset, 0, size)));
    kept.push_back(onlyGrows ? size
                             : facts.simplify(clamp(wanted - offset, 0, size) - starts.back()));
    before.push_back(onlyGrows ? offset : facts.simplify(clamp(offset, 0, wanted)));
    after.push_back(facts.simplify(wanted - before.back() - kept.back()));
  }
  if (hasNoElements(kept))
    return filled(to, scalar);
  if (kept != from)
    tensor = slice(tensor, starts, kept);
  auto isZero = [](Dim dim) { return dim == 0; };
  if (llvm::all_of(before, isZero) && llvm::all_of(after, isZero))
    return cast(tensor, to);

  Dims padded(to);
  for (auto [size, inner, first, last] : llvm::zip_equal(padded, kept, before, after))
    if (inner.constant() && first.constant() && last.constant())
      size = first + inner + last;
  Values operands = {tensor};
  mlir::NamedAttribute lows("static_low", mixed(before, operands));
  size_t lowCount = operands.size() - 1;
  mlir::NamedAttribute highs("static_high", mixed(after, operands));
  mlir::Operation *op =
      code.op("tensor.pad", operands, tensorType(padded, scalar.getType()),
              {lows, highs, code.segments({1, lowCount, operands.size() - lowCount - 1})}, 1);
  code.fill(op->getRegion(0), SmallVector<Type>(to.size(), code.getIndexType()), "tensor.yield",
            [&](ValueRange) { return Values{scalar}; });
  return cast(op->getResult(0), to);
}

} // namespace tenon::linalg
