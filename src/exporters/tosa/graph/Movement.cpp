/// The ops that move elements or combine those of an axis.

#include "exporters/tosa/graph/Ops.h"
#include "interpreter/arrays/Arrays.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::tosa {
namespace {

/// TOSA's sizes: -1 for one that is inferred.
Sizes sizesOf(ArrayRef<Dim> shape) {
  return llvm::map_to_vector<4>(shape, [](Dim dim) { return dim.constant().value_or(-1); });
}

Dims withSize(ArrayRef<Dim> shape, int64_t axis, Dim size) {
  Dims changed(shape);
  changed[axis] = size;
  return changed;
}

mlir::NamedAttribute axisAttribute(const Wire &x, int64_t axis) {
  return {"axis", x.code->builder.getI32IntegerAttr(static_cast<int32_t>(axis))};
}

Wire withRange(Wire x, Interval range) {
  x.range = range;
  return x;
}

/// An op whose elements are among those of `x`.
Wire moved(StringRef name, const Wire &x, mlir::ValueRange others, ArrayRef<Dim> shape,
           Attributes attributes = {}) {
  Code &code = *x.code;
  if (code.uniformValue(x) && countDynamic(shape) == 0)
    return withRange(code.filled(shape, Array(*code.elementsOf(x))), x.range);
  SmallVector<mlir::Value> operands = {x.value};
  llvm::append_range(operands, others);
  return withRange(code.op(name, operands, shape, x.dtype, attributes), x.range);
}

/// The elements of `x`, if it is a constant that has several values.
std::optional<Array> tableOf(const Wire &x) {
  const Array *array = x.code->elementsOf(x);
  return array && array->count() > 1 ? std::optional(*array) : std::nullopt;
}

mlir::Operation *producerOf(const Wire &x, StringRef name) {
  mlir::Operation *op = x.value.getDefiningOp();
  return op && op->getName().getStringRef() == name ? op : nullptr;
}

/// TOSA gathers and scatters no booleans, and takes i64 only at indices of that type.
Wire indexed(StringRef name, Wire values, const Wire &indices, const Wire &updates,
             ArrayRef<Dim> shape) {
  DType dtype = updates && updates.dtype == DType::I64 ? DType::I64 : values.dtype;
  DType held = dtype == DType::Bool ? DType::I8 : dtype;
  SmallVector<mlir::Value> operands = {cast(values, held).value,
                                       cast(indices, held == DType::I64 ? held : DType::I32).value};
  if (updates)
    operands.push_back(cast(updates, held).value);
  return withRange(cast(values.code->op(name, operands, shape, held), dtype),
                   updates ? values.range.join(updates.range) : values.range);
}

} // namespace

Wire reshape(const Wire &x, ArrayRef<Dim> target) {
  Dims shape(target);
  if (shape == x.shape)
    return x;
  if (countDynamic(shape) > 1)
    fail<InternalError>("TOSA cannot reshape {0} to {1}", bracketed(x.shape), bracketed(shape));
  if (countDynamic(x.shape) == 0)
    for (auto [axis, size] : llvm::enumerate(shape))
      if (!size.constant())
        size = floorDiv(product(x.shape), product(withSize(shape, axis, 1)));
  if (std::optional<Array> table = tableOf(x))
    return withRange(x.code->constant(arrays::reshape(*table, sizesOf(shape))), x.range);

  Wire source = x;
  if (mlir::Operation *earlier = producerOf(x, "tosa.reshape"))
    source.value = earlier->getOperand(0);
  if (source.value.getType() == exporters::tensorType(shape, x.code->types.element(x.dtype))) {
    source.shape = shape;
    return source;
  }
  return moved("reshape", source, x.code->shape(sizesOf(shape)), shape);
}

Wire transpose(const Wire &x, ArrayRef<int64_t> permutation) {
  if (llvm::is_sorted(permutation))
    return x;
  if (std::optional<Array> table = tableOf(x))
    return withRange(x.code->constant(arrays::transpose(*table, permutation)), x.range);
  if (mlir::Operation *earlier = producerOf(x, "tosa.transpose")) {
    Sizes first(earlier->getAttrOfType<mlir::DenseI32ArrayAttr>("perms").asArrayRef());
    Wire source = x;
    source.value = earlier->getOperand(0);
    source.shape = mlir::applyPermutation(x.shape, mlir::invertPermutationVector(first));
    return transpose(source, mlir::applyPermutation(first, permutation));
  }
  Dims shape = mlir::applyPermutation(x.shape, permutation);
  Sizes moving(permutation);
  llvm::erase_if(moving, [&](int64_t axis) { return x.shape[axis] == 1; });
  if (llvm::is_sorted(moving) && countDynamic(shape) <= 1)
    return reshape(x, shape);
  return moved(
      "transpose", x, {}, shape,
      {{"perms", x.code->builder.getDenseI32ArrayAttr(SmallVector<int32_t>(permutation))}});
}

Wire slice(const Wire &x, int64_t axis, int64_t start, Dim size) {
  if (start == 0 && size == x.shape[axis])
    return x;
  Dims shape = withSize(x.shape, axis, size);
  Sizes starts(x.rank(), 0);
  starts[axis] = start;
  return moved("slice", x, {x.code->shape(starts), x.code->shape(sizesOf(shape))}, shape);
}

Wire reverse(const Wire &x, int64_t axis) {
  return x.shape[axis] == 1 ? x : moved("reverse", x, {}, x.shape, axisAttribute(x, axis));
}

Wire pad(const Wire &x, ArrayRef<int64_t> padding, const Wire &value) {
  Dims shape = x.shape;
  for (auto [axis, size] : llvm::enumerate(shape))
    size = size + padding[2 * axis] + padding[2 * axis + 1];
  if (shape == x.shape)
    return x;
  // MLIR 22 takes the length of `padding` for a rank, and holds that to the limit of level 8K.
  if (std::ssize(padding) > largestLevelRank && countDynamic(shape) <= 1) {
    Wire result = x;
    for (int64_t axis : llvm::seq(x.rank())) {
      ArrayRef<Dim> own = result.shape;
      Dims around = {product(own.take_front(axis)), own[axis], product(own.drop_front(axis + 1))};
      Sizes sides = {0, 0, padding[2 * axis], padding[2 * axis + 1], 0, 0};
      result =
          reshape(pad(reshape(result, around), sides, value), withSize(own, axis, shape[axis]));
    }
    return result;
  }
  DType dtype = value.dtype == DType::I64 ? DType::I64 : x.dtype;
  mlir::Value operands[] = {cast(x, dtype).value, x.code->shape(padding),
                            cast(reshape(value, Dim(1)), dtype).value};
  return withRange(x.code->op("pad", operands, shape, dtype), x.range.join(value.range));
}

Wire concat(ArrayRef<Wire> parts, int64_t axis) {
  if (parts.size() == 1)
    return parts.front();
  if (std::ssize(parts) > longestList) {
    size_t half = parts.size() / 2;
    return concat({concat(parts.take_front(half), axis), concat(parts.drop_front(half), axis)},
                  axis);
  }
  Wire whole = parts.front();
  for (const Wire &part : parts.drop_front()) {
    whole.range = whole.range.join(part.range);
    whole.dtype = part.dtype == DType::I64 ? part.dtype : whole.dtype;
    for (auto [other, size, own] : llvm::enumerate(whole.shape, part.shape))
      size = std::cmp_equal(other, axis) ? size + own : own.constant() ? own : size;
  }
  // A concatenation of i16 needs an extension.
  DType held = whole.dtype == DType::I16 ? DType::I32 : whole.dtype;
  auto values =
      llvm::map_to_vector(parts, [&](const Wire &part) { return cast(part, held).value; });
  Wire result = whole.code->op("concat", values, whole.shape, held, axisAttribute(whole, axis));
  return withRange(cast(result, whole.dtype), whole.range);
}

Wire broadcast(const Wire &x, int64_t axis, Dim size) {
  if (size == 1)
    return x;
  Code &code = *x.code;
  Dims ones(x.rank(), 1);
  if (size.constant() && countDynamic(x.shape) <= 1)
    return moved("tile", x, code.shape(sizesOf(withSize(ones, axis, size))),
                 withSize(x.shape, axis, size));
  // Only an elementwise op can give a dynamic size, and MLIR tiles only one dynamic dim.
  int64_t dynamic = axis;
  while (size.constant() && x.shape[dynamic].constant())
    dynamic = (dynamic + 1) % x.rank();
  Dim length = dynamic == axis ? size : x.shape[dynamic];
  Wire never = reshape(code.blank(length), withSize(ones, dynamic, length));
  Wire unused = code.filled(withSize(ones, axis, size.constant() ? size : 1),
                            code.uniformValue(x) == 0 ? 1 : 0, x.dtype);
  return withRange(choose(never, unused, x), x.range);
}

Wire reduce(StringRef name, const Wire &x, int64_t axis) {
  if (x.shape[axis] == 1)
    return x;
  return x.code->op(("reduce_" + name).str(), x.value, withSize(x.shape, axis, 1), x.dtype,
                    axisAttribute(x, axis));
}

Wire gather(const Wire &values, const Wire &indices) {
  return indexed("gather", values, indices, {}, withSize(values.shape, 1, indices.shape[1]));
}

Wire scatter(const Wire &values, const Wire &indices, const Wire &updates) {
  return indexed("scatter", values, indices, updates, values.shape);
}

} // namespace tenon::tosa
