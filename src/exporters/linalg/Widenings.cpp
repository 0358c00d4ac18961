#include "exporters/linalg/Widenings.h"

#include "mlir/IR/IRMapping.h"

namespace tenon::linalg {
namespace {

/// Limits for a widening of widenings, which a sum over many layers would otherwise be.
constexpr size_t mostInputs = 3;
constexpr size_t mostOps = 64;

/// By default IREE computes `f64` in `f32`.
bool isNarrower(Type input, Type result) {
  return input.getIntOrFloatBitWidth() < result.getIntOrFloatBitWidth() ||
         (input.isF64() && result.isInteger(64));
}

mlir::Block &bodyOf(Value tensor) { return tensor.getDefiningOp()->getRegion(0).front(); }

} // namespace

void Widenings::consider(Value tensor, ArrayRef<View> inputs, bool isMerged) {
  SmallVector<View> read(inputs);
  llvm::erase_if(read, [&](const View &input) { return withoutInputs.contains(input.source); });
  size_t rank = 0;
  for (const View &input : read)
    rank = std::max(rank, input.axes.size());
  if (rank == 0) {
    withoutInputs.insert(tensor);
    return;
  }

  // Inputs of a lower rank, such as scales, do not count.
  llvm::erase_if(read, [&](const View &input) { return input.axes.size() < rank; });
  bool widens = llvm::all_of(read, [&](const View &input) {
    return isNarrower(elementOf(input.source), elementOf(tensor));
  });
  mlir::Block &body = bodyOf(tensor);
  bool isCheap = llvm::none_of(body, [](mlir::Operation &op) {
    return op.getName().getDialectNamespace() == "math" || op.getName().getStringRef() == "scf.for";
  });
  bool isSmall = !isMerged || (read.size() <= mostInputs && body.getOperations().size() <= mostOps);
  if (widens && isCheap && isSmall)
    add(tensor, inputs);
}

SmallVector<View> Widenings::sourcesOf(const View &view) const {
  if (!contains(view.source))
    return SmallVector<View>(isTensor(view.source) ? 1 : 0, view);
  return llvm::map_to_vector(inputsOf.at(view.source),
                             [&](const View &input) { return input.under(view.axes); });
}

Value Widenings::compute(const View &view, ValueRange index, ValueRange &elements) {
  auto take = [&] { return std::exchange(elements, elements.drop_front()).front(); };
  if (!contains(view.source))
    return isTensor(view.source) ? take() : view.source;
  mlir::Block &body = bodyOf(view.source);
  mlir::IRMapping copies;
  for (Value argument : body.getArguments().drop_back())
    copies.map(argument, take());
  for (mlir::Operation &op : body.without_terminator()) {
    if (op.getName().getStringRef() != "linalg.index") {
      code.clone(op, copies);
      continue;
    }
    int64_t axis = view.axes[op.getAttrOfType<mlir::IntegerAttr>("dim").getInt()];
    copies.map(op.getResult(0), axis == noAxis ? code.index(0) : index[axis]);
  }
  return copies.lookupOrDefault(body.back().getOperand(0));
}

} // namespace tenon::linalg
