#include "exporters/stablehlo/TensorCode.h"

#include "exporters/whole/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::stablehlo {

static Sizes numbersOf(ArrayRef<Dim> dims) {
  return llvm::map_to_vector<4>(dims, std::mem_fn(&Dim::offset));
}

Value TensorCode::iota(ArrayRef<Dim> shape, int64_t axis) {
  Type type = tensorType(shape, code.word());
  mlir::NamedAttribute along = code.number("iota_dimension", axis);
  return isStatic(shape) ? code.hlo("iota", {}, type, along)
                         : code.hlo("dynamic_iota", dims.vector(shape), type, along);
}

Value TensorCode::broadcast(Value tensor, Axes axes, ArrayRef<Dim> shape) {
  if (axes.size() == shape.size())
    return tensor;
  Type type = tensorType(shape, elementOf(tensor));
  if (isStatic(shape))
    return code.hlo("broadcast_in_dim", tensor, type, code.list("broadcast_dimensions", axes));
  // IREE 3.14 would merge two of these, and forget that no dynamic axis expands.
  if (mlir::Operation *earlier = tensor.getDefiningOp();
      earlier && earlier->getName().getStringRef() == "stablehlo.dynamic_broadcast_in_dim") {
    ArrayRef<int64_t> inner =
        earlier->getAttrOfType<mlir::DenseI64ArrayAttr>("broadcast_dimensions");
    axes = llvm::map_to_vector<4>(inner, [&](int64_t axis) { return axes[axis]; });
    tensor = earlier->getOperand(0);
  }
  return code.hlo("dynamic_broadcast_in_dim", {tensor, dims.vector(shape)}, type,
                  {code.list("broadcast_dimensions", axes),
                   code.list("known_nonexpanding_dimensions", firstAxes(axes.size()))});
}

Value TensorCode::squeeze(Value tensor, ArrayRef<int64_t> removed, ArrayRef<Dim> shape) {
  Type element = elementOf(tensor);
  Type type = tensorType(shape, element);
  if (isStatic(shape))
    return code.hlo("reshape", tensor, type);
  if (usesDynamicOps)
    return code.hlo("dynamic_reshape", {tensor, dims.vector(shape)}, type);
  // IREE 3.14 has no `dynamic_reshape`. XLA knows a reduction of single elements for one.
  bool isReal = isa<mlir::FloatType>(element);
  Value start =
      code.convert(code.constant(Array::ofReals(DType::F32, {}, isReal ? -0.0 : 0.0)), element);
  Type scalar = start.getType();
  mlir::Operation *sum =
      code.op("stablehlo.reduce", {tensor, start}, type, code.list("dimensions", removed), 1);
  code.fill(sum->getRegion(0), {scalar, scalar}, "stablehlo.return", [&](ValueRange x) {
    return Values{code.pointwise(isReal ? "add" : "or", {x[0], x[1]})};
  });
  return sum->getResult(0);
}

Value TensorCode::materialize(const View &view, ArrayRef<Dim> shape) {
  Value tensor = view.source;
  Axes kept, removed;
  for (auto [own, axis] : llvm::enumerate(view.axes))
    axis == noAxis ? removed.push_back(static_cast<int64_t>(own)) : kept.push_back(axis);
  if (!removed.empty())
    tensor = squeeze(tensor, removed, sourceShape(kept, shape));
  Axes sorted = kept;
  llvm::sort(sorted);
  if (sorted != kept) {
    Axes order = llvm::map_to_vector<4>(
        sorted, [&](int64_t axis) -> int64_t { return llvm::find(kept, axis) - kept.begin(); });
    tensor =
        code.hlo("transpose", tensor, tensorType(sourceShape(sorted, shape), elementOf(tensor)),
                 code.list("permutation", order));
  }
  return broadcast(tensor, sorted, shape);
}

Value TensorCode::slice(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> given, ArrayRef<Dim> to,
                        ArrayRef<Dim> steps) {
  Dims strides = steps.empty() ? Dims(to.size(), 1) : Dims(steps);
  bool isDense = llvm::all_of(strides, [](Dim step) { return step == 1; });
  if (from == to && isDense)
    return tensor;
  Dims starts, spans, ends;
  for (auto [start, size, step, length] : llvm::zip_equal(given, to, strides, from)) {
    // An empty slice may start anywhere.
    starts.push_back(facts.proves(ge(size, 1)) ? start : facts.simplify(clamp(start, 0, length)));
    spans.push_back(step == 1 ? size : facts.simplify(max((size - 1) * step + 1, 0)));
    ends.push_back(starts.back() + spans.back());
  }
  Type type = tensorType(to, elementOf(tensor));
  if (isStatic(starts) && isStatic(to))
    return code.hlo("slice", tensor, type,
                    {code.list("start_indices", numbersOf(starts)),
                     code.list("limit_indices", numbersOf(ends)),
                     code.list("strides", numbersOf(strides))});
  if (isStatic(to) && isDense) {
    Values operands = {tensor};
    for (Dim start : starts)
      operands.push_back(dims(start));
    return code.hlo("dynamic_slice", operands, type, code.list("slice_sizes", numbersOf(to)));
  }
  // Where the start comes from data, JAX reads the sizes off this sum.
  Value first = dims.vector(starts);
  Value limits =
      isStatic(starts) ? dims.vector(ends) : code.pointwise("add", {first, dims.vector(spans)});
  return code.hlo("real_dynamic_slice", {tensor, first, limits, dims.vector(strides)}, type);
}

Value TensorCode::pad(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> low, ArrayRef<Dim> to,
                      Value scalar) {
  if (hasNoElements(from))
    return broadcast(scalar, {}, to);
  Dims high, none(to.size(), 0);
  for (auto [size, before, wanted] : llvm::zip_equal(from, low, to))
    high.push_back(facts.simplify(wanted - size - before));
  if (low == ArrayRef(none) && high == none)
    return cast(tensor, to);
  if (!isStatic(low) || !isStatic(high))
    return code.hlo("dynamic_pad",
                    {tensor, scalar, dims.vector(low), dims.vector(high), dims.vector(none)},
                    tensorType(to, elementOf(tensor)));
  return code.hlo("pad", {tensor, scalar}, tensorType(to, elementOf(tensor)),
                  {code.list("edge_padding_low", numbersOf(low)),
                   code.list("edge_padding_high", numbersOf(high)),
                   code.list("interior_padding", numbersOf(none))});
}

} // namespace tenon::stablehlo
