/// A reshape is a `collapse_shape` and then an `expand_shape`, over as few axes as the dims allow.

#include "exporters/linalg/TensorCode.h"

namespace tenon::linalg {

/// Static only if all of `run` is, as the verifier asks.
static int64_t mergedSize(ArrayRef<Dim> run) {
  bool isStatic = llvm::all_of(run, [](Dim dim) { return dim.constant().has_value(); });
  return isStatic ? product(run).offset() : mlir::ShapedType::kDynamic;
}

Value TensorCode::reshape(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  if (from == to)
    return tensor;
  Value source = tensor;
  Type element = elementOf(tensor);
  if (hasNoElements(from) || hasNoElements(to))
    return empty(to, element);

  Dims ones(std::max(from.size(), to.size()), 1);
  Sizes collapsed, expanded;
  SmallVector<mlir::Attribute> merges, splits;
  auto addRun = [&](ArrayRef<Dim> shape, size_t first, size_t last, Sizes &sizes, auto &runs) {
    sizes.push_back(mergedSize(shape.slice(first, last - first)));
    runs.push_back(code.getI64ArrayAttr(llvm::to_vector(llvm::seq<int64_t>(first, last))));
  };
  if (from.empty() || to.empty()) {
    tensor = cast(tensor, ArrayRef(ones).take_front(from.size()));
  } else {
    std::pair<size_t, size_t> start;
    for (auto cut : commonCuts(from, to, facts)) {
      addRun(from, start.first, cut.first, collapsed, merges);
      addRun(to, start.second, cut.second, expanded, splits);
      start = cut;
    }
  }

  if (merges.size() < from.size())
    tensor =
        code.value("tensor.collapse_shape", tensor, mlir::RankedTensorType::get(collapsed, element),
                   {{"reassociation", code.getArrayAttr(merges)}});
  if (splits.size() < to.size()) {
    ArrayRef<Dim> shape = from.empty() ? ones : to;
    Values operands = {cast(tensor, mlir::RankedTensorType::get(expanded, element))};
    mlir::NamedAttribute sizes("static_output_shape", mixed(shape, operands));
    tensor = code.value("tensor.expand_shape", operands, tensorType(shape, element),
                        {{"reassociation", code.getArrayAttr(splits)}, sizes});
  }
  return rearranged(
      cast(tensor, to), source, [this, from = Dims(from), to = Dims(to)](ValueRange index) {
        Value address = code.index(0);
        for (auto [entry, size] : llvm::zip_equal(index, to))
          address = code.arith("addi", {entry, code.arith("muli", {dims(size), address})});
        return indexAt(address, from);
      });
}

Values TensorCode::indexAt(Value address, ArrayRef<Dim> shape) {
  Values index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    Value size = dims(facts.simplify(max(shape[axis], 1)));
    index[axis] = axis == 0 ? address : code.arith("remui", {address, size});
    address = code.arith("divui", {address, size});
  }
  return index;
}

} // namespace tenon::linalg
