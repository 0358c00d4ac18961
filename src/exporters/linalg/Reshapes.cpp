/// A reshape is a `collapse_shape` and then an `expand_shape`, over as few axes as the dims allow.

#include "exporters/linalg/TensorCode.h"

namespace tenon::linalg {

/// Where both shapes can be cut into runs of equal size. The last cut is at their ends.
TensorCode::Groups TensorCode::commonCuts(ArrayRef<Dim> from, ArrayRef<Dim> to) const {
  auto areEqual = [&](ArrayRef<Dim> a, ArrayRef<Dim> b) {
    return product(a) == product(b) || facts.simplify(product(a) - product(b)) == 0;
  };
  Groups cuts;
  size_t taken = 0;
  for (size_t given = 1; given < from.size(); ++given)
    for (size_t end = taken + 1; end < to.size(); ++end)
      // Equal fronts say nothing of the rest where they are 0.
      if (areEqual(from.take_front(given), to.take_front(end)) &&
          areEqual(from.drop_front(given), to.drop_front(end))) {
        cuts.emplace_back(given, taken = end);
        break;
      }
  cuts.emplace_back(from.size(), to.size());
  return cuts;
}

/// Static only if all of `run` is, as the verifier asks.
static int64_t mergedSize(ArrayRef<Dim> run) {
  bool isStatic = llvm::all_of(run, [](Dim dim) { return dim.constant().has_value(); });
  return isStatic ? product(run).offset() : mlir::ShapedType::kDynamic;
}

Value TensorCode::reshape(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  if (from == to)
    return tensor;
  Type element = elementOf(tensor);
  if (isEmpty(from) || isEmpty(to))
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
    for (auto cut : commonCuts(from, to)) {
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
  return cast(tensor, to);
}

} // namespace tenon::linalg
