/// The ops of `linalg`, and how their bodies read tensors.

#include "exporters/linalg/TensorCode.h"

#include "exporters/linalg/Upstream.h"

namespace tenon::linalg {

Value TensorCode::extract(Value tensor, ValueRange index) {
  if (!isTensor(tensor))
    return tensor;
  if (widenings.contains(tensor)) {
    View view{tensor, firstAxes(index.size())};
    Values read = llvm::map_to_vector<4>(
        widenings.sourcesOf(view), [&](const View &source) { return extract(source, index); });
    ValueRange elements = read;
    return widenings.compute(view, index, elements);
  }
  if (auto found = rearrangements.find(tensor); found != rearrangements.end())
    return extract(found->second.first, found->second.second(index));
  Values operands = {tensor};
  llvm::append_range(operands, index);
  return code.value("tensor.extract", operands, elementOf(tensor));
}

Value TensorCode::extract(const View &view, ValueRange index) {
  return extract(view.source, llvm::map_to_vector<4>(view.axes, [&](int64_t axis) {
                   return axis == noAxis ? code.index(0) : index[axis];
                 }));
}

Value TensorCode::rearranged(Value result, Value source,
                             std::function<Values(ValueRange)> sourceIndex) {
  if (result != source && (widenings.contains(source) || rearrangements.contains(source)))
    rearrangements[result] = {source, std::move(sourceIndex)};
  if (fromReductions.contains(source))
    fromReductions.insert(result);
  return result;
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
  if (name.ends_with("matmul") || name == "linalg.contract")
    fromReductions.insert(op->getResult(0));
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

Value TensorCode::generic(ArrayRef<View> inputs, Value initial, size_t loops,
                          ArrayRef<int64_t> kept, Element element) {
  auto maps = llvm::map_to_vector(inputs, [&](const View &x) { return mapOf(loops, x.axes); });
  maps.push_back(mapOf(loops, kept));
  Value result = generic(llvm::map_to_vector<4>(inputs, [](const View &x) { return x.source; }),
                         initial, maps, element);
  if (kept.size() < loops)
    fromReductions.insert(result);
  return result;
}

bool TensorCode::mustGather(const View &view, ArrayRef<Dim> shape) const {
  if (!fromReductions.contains(view.source) ||
      mlir::cast<mlir::ShapedType>(view.source.getType()).hasStaticShape())
    return false;
  bool isRepeated = false;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size == 1)
      continue;
    if (!llvm::is_contained(view.axes, axis))
      isRepeated = true;
    else if (isRepeated)
      return true;
  }
  return false;
}

Value TensorCode::pointwise(ArrayRef<Dim> shape, Type type, ArrayRef<View> inputs,
                            Element element) {
  SmallVector<View> sources;
  for (const View &input : inputs)
    if (!mustGather(input, shape))
      sources.append(widenings.sourcesOf(input));
  size_t rank = shape.size();
  bool isMerged = llvm::any_of(inputs, [&](const View &x) { return widenings.contains(x.source); });
  Value result = generic(sources, empty(shape, type), rank, firstAxes(rank), [&](ValueRange read) {
    Values index = position(rank);
    return element(llvm::map_to_vector<4>(inputs, [&](const View &input) {
      return mustGather(input, shape) ? extract(input, index)
                                      : widenings.compute(input, index, read);
    }));
  });
  if (llvm::any_of(sources, [&](const View &x) { return fromReductions.contains(x.source); }))
    fromReductions.insert(result);
  widenings.consider(result, sources, isMerged);
  return result;
}

Value TensorCode::reduce(Value tensor, Value initial, ArrayRef<int64_t> kept,
                         function_ref<Value(Value term, Value total)> combine) {
  size_t rank = mlir::cast<mlir::ShapedType>(tensor.getType()).getRank();
  View terms{tensor, firstAxes(rank)};
  SmallVector<View> sources = widenings.sourcesOf(terms);
  // Each loop takes its length from an operand.
  bool hasAllLoops = llvm::all_of(terms.axes, [&](int64_t axis) {
    auto hasAxis = [&](const View &source) { return llvm::is_contained(source.axes, axis); };
    return llvm::is_contained(kept, axis) || llvm::any_of(sources, hasAxis);
  });
  if (!hasAllLoops)
    return generic(terms, initial, rank, kept, [&](ValueRange x) { return combine(x[0], x[1]); });
  return generic(sources, initial, rank, kept, [&](ValueRange read) {
    Value term = widenings.compute(terms, position(rank), read);
    return combine(term, read.front());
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
