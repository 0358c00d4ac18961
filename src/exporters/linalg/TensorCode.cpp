#include "exporters/linalg/TensorCode.h"

#include "core/builder/Carry.h"
#include "exporters/linalg/Upstream.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

namespace tenon::linalg {

Type elementOf(Value value) { return mlir::getElementTypeOrSelf(value.getType()); }

Axes firstAxes(size_t count) { return llvm::to_vector<4>(llvm::seq<int64_t>(count)); }

Dims sourceShape(ArrayRef<int64_t> axes, ArrayRef<Dim> shape) {
  return llvm::map_to_vector<4>(axes,
                                [&](int64_t axis) { return axis == noAxis ? 1 : shape[axis]; });
}

bool isEmpty(ArrayRef<Dim> shape) { return llvm::is_contained(shape, Dim(0)); }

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

Value TensorCode::constant(const Array &array, StringRef name) {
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
  return tensor.getType() == type ? tensor : code.value("tensor.cast", tensor, type);
}

Value TensorCode::cast(Value tensor, ArrayRef<Dim> shape) {
  return cast(tensor, tensorType(shape, elementOf(tensor)));
}

Value TensorCode::extract(Value tensor, ValueRange index) {
  if (!isTensor(tensor))
    return tensor;
  if (auto found = recomputed.find(tensor); found != recomputed.end()) {
    mlir::Block &body = tensor.getDefiningOp()->getRegion(0).front();
    mlir::IRMapping copies;
    for (auto [argument, input] : llvm::zip(body.getArguments(), found->second))
      copies.map(argument, extract(input, index));
    for (mlir::Operation &op : body.without_terminator())
      code.clone(op, copies);
    return copies.lookupOrDefault(body.back().getOperand(0));
  }
  Values operands = {tensor};
  llvm::append_range(operands, index);
  return code.value("tensor.extract", operands, elementOf(tensor));
}

Value TensorCode::extract(const View &view, ValueRange index) {
  return extract(view.source, llvm::map_to_vector<4>(view.axes, [&](int64_t axis) {
                   return axis == noAxis ? code.index(0) : index[axis];
                 }));
}

void TensorCode::recomputeOnExtract(Value tensor, ArrayRef<View> inputs) {
  llvm::copy_if(inputs, std::back_inserter(recomputed[tensor]),
                [](const View &input) { return isTensor(input.source); });
}

Value TensorCode::sizeOf(Value tensor, int64_t axis) {
  return code.value("tensor.dim", {tensor, code.index(axis)}, code.getIndexType());
}

Value TensorCode::transpose(Value tensor, ArrayRef<Dim> from, ArrayRef<int64_t> permutation) {
  if (llvm::is_sorted(permutation))
    return tensor;
  Value result = empty(mlir::applyPermutation(from, permutation), elementOf(tensor));
  return structured("linalg.transpose", tensor, result,
                    {{"permutation", code.getDenseI64ArrayAttr(permutation)}}, firstOf);
}

Value TensorCode::materialize(const View &view, ArrayRef<Dim> shape) {
  if (!isTensor(view.source))
    return filled(shape, view.source);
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
  return structured("linalg.broadcast", tensor, empty(shape, elementOf(tensor)),
                    {{"dimensions", code.getDenseI64ArrayAttr(added)}}, firstOf);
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
  if (isPastEnd || isEmpty(shape))
    return empty(shape, elementOf(tensor));
  return sliceOp("tensor.extract_slice", {tensor}, tensorType(shape, elementOf(tensor)), starts,
                 shape, steps);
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
  if (isEmpty(kept))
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

Value TensorCode::structured(StringRef name, ValueRange inputs, Value initial,
                             Attributes attributes, Element element) {
  Values operands(inputs);
  operands.push_back(initial);
  SmallVector<mlir::NamedAttribute> all(attributes);
  if (name != "linalg.transpose" && name != "linalg.broadcast")
    all.push_back(code.segments({inputs.size(), 1}));
  mlir::Operation *op = code.op(name, operands, initial.getType(), all, 1);
  code.fill(op->getRegion(0), llvm::map_to_vector(operands, elementOf), "linalg.yield",
            [&](ValueRange elements) { return Values{element(elements)}; });
  return op->getResult(0);
}

Value TensorCode::generic(ValueRange inputs, Value initial, ArrayRef<mlir::AffineMap> maps,
                          Element element) {
  SmallVector<mlir::Attribute> iterators;
  for (unsigned loop : llvm::seq(maps.back().getNumDims()))
    iterators.push_back(iteratorType(code.getContext(), !maps.back().isFunctionOfDim(loop)));
  return structured("linalg.generic", inputs, initial,
                    {{"indexing_maps", code.getAffineMapArrayAttr(maps)},
                     {"iterator_types", code.getArrayAttr(iterators)}},
                    element);
}

Value TensorCode::pointwise(ArrayRef<Dim> shape, Type type, ArrayRef<View> inputs,
                            Element element) {
  Values tensors;
  SmallVector<mlir::AffineMap> maps;
  for (const View &input : inputs)
    if (isTensor(input.source)) {
      tensors.push_back(input.source);
      maps.push_back(mapOf(shape.size(), input.axes));
    }
  maps.push_back(mapOf(shape.size(), firstAxes(shape.size())));
  return generic(tensors, empty(shape, type), maps, [&](ValueRange arguments) {
    Values elements;
    size_t next = 0;
    for (const View &input : inputs)
      elements.push_back(isTensor(input.source) ? arguments[next++] : input.source);
    return element(elements);
  });
}

Values TensorCode::position(size_t rank) {
  return llvm::map_to_vector<4>(firstAxes(rank), [&](int64_t axis) {
    return code.value("linalg.index", {}, code.getIndexType(),
                      {{"dim", code.getI64IntegerAttr(axis)}});
  });
}

mlir::AffineMap TensorCode::mapOf(size_t loops, ArrayRef<int64_t> axes) {
  auto follow = [&](int64_t axis) {
    return axis == noAxis ? code.getAffineConstantExpr(0) : code.getAffineDimExpr(axis);
  };
  return mlir::AffineMap::get(loops, 0, llvm::map_to_vector(axes, follow), code.getContext());
}

} // namespace tenon::linalg
