#include "fusion/Body.h"

#include "core/builder/Builder.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetVector.h"

namespace tenon {

mlir::Operation *kernelOf(mlir::Operation *op) {
  return op->getParentWithTrait<traits::ScalarBody>();
}

std::optional<Sizes> winogradDilationsOf(DotOp dot) {
  // With more, most taps lie in the padding, and the direct algorithm skips those.
  constexpr int64_t largestDilation = 8;
  auto kernel = cast<GenerateOp>(kernelOf(dot));
  ArrayRef<Dim> extents = dot.getExtents();
  if (dot.getLayout() != OperandLayout::Packed || !isFloat(dtypeOf(dot)) || extents.size() < 3 ||
      shapeOf(kernel).size() != extents.size() + 1 || extents.end()[-3] != 3 ||
      extents.end()[-2] != 3 || !Matrices(kernel).batch.indices.empty() ||
      !storedConstantOf(dot.getRight().getInput()))
    return std::nullopt;
  auto [load, guard, fill] = dot.getLeft();
  if (!load || !product(extents).constant() || !shapeOf(kernel).back().constant() ||
      extents.back().offset() % panelWidth != 0)
    return std::nullopt;
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  Dims taps = symbolsIn(dot.getBody().getArguments());
  Sizes dilations;
  for (int axis : {-3, -2}) {
    // A step of the tap is the same as that many steps of the window.
    Dim index = indices.end()[axis], tap = taps.end()[axis];
    auto isDilation = [&](int64_t steps) {
      Substitution step = {{index, index + steps}, {tap, tap - 1}};
      return substitute(load.getAddress(), step) == load.getAddress() &&
             substitute(guard, step) == guard;
    };
    auto candidates = llvm::seq_inclusive<int64_t>(1, largestDilation);
    auto found = llvm::find_if(candidates, isDilation);
    if (found == candidates.end())
      return std::nullopt;
    dilations.push_back(*found);
  }
  return dilations;
}

Matrices::Matrices(GenerateOp kernel, bool followsLeft) : columns(shapeOf(kernel).back()) {
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  column = indices.pop_back_val();
  DotOp dot = dotOf(kernel);
  auto varies = [](LoadOp load, Dim index) { return load && load.getAddress().mentions(index); };
  SmallVector<std::pair<Dim, Dim>> axes;
  for (auto [index, extent] : llvm::zip(indices, shapeOf(kernel)))
    axes.emplace_back(index, extent);
  if (LoadOp left = dot && followsLeft ? dot.getLeft().load : LoadOp()) {
    auto placeOf = [&](Dim index) {
      return std::pair(llvm::find_if(left.getIndex(), [&](Dim dim) { return dim.mentions(index); }),
                       llvm::find(indices, index));
    };
    llvm::sort(axes, [&](auto a, auto b) { return placeOf(a.first) < placeOf(b.first); });
  }
  for (auto [index, extent] : axes) {
    bool isBatch = dot && (varies(dot.getRight(), index) || varies(dot.getScale(), index));
    AxisGroup &group = isBatch ? batch : rows;
    group.indices.push_back(index);
    group.extents.push_back(extent);
  }
}

Dim Matrices::line() const {
  return linearize(batch.indices, batch.extents) * product(rows.extents) +
         linearize(rows.indices, rows.extents);
}

void enclose(StringRef name, ArrayRef<mlir::Operation *> ops) {
  Builder &builder = Builder::current();
  mlir::Value result = ops.back()->getResult(0);
  builder.moveBefore(ops.back());
  mlir::Operation *outer = builder.insert(name, {}, result.getType(), {}, 1);
  result.replaceAllUsesWith(outer->getResult(0));
  mlir::Block *block = &outer->getRegion(0).front();
  for (mlir::Operation *op : ops)
    op->moveBefore(block, block->end());
  Builder::Scope scope(builder, block);
  builder.insert(YieldOp::getOperationName(), result, {});
}

SmallVector<mlir::Value> inputsOf(mlir::Operation *op) {
  llvm::SetVector<mlir::Value> inputs(llvm::from_range, op->getOperands());
  mlir::getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return SmallVector<mlir::Value>(inputs.getArrayRef());
}

SmallVector<mlir::Operation *> sliceOf(mlir::Operation *kernel, ArrayRef<mlir::Value> values,
                                       function_ref<bool(mlir::Value)> isGiven) {
  DenseSet<mlir::Value> needed(values.begin(), values.end());
  auto isNeeded = [&](mlir::Value x) { return needed.contains(x) && !(isGiven && isGiven(x)); };
  SmallVector<mlir::Operation *> ops;
  for (mlir::Operation &op : llvm::reverse(kernel->getRegion(0).front()))
    if (llvm::any_of(op.getResults(), isNeeded)) {
      ops.push_back(&op);
      needed.insert_range(inputsOf(&op));
    }
  std::ranges::reverse(ops);
  return ops;
}

DenseMap<mlir::Operation *, size_t> loopDepthsIn(mlir::Operation *kernel) {
  mlir::Block &body = kernel->getRegion(0).front();
  mlir::ValueRange indices = tokensIn(body.getArguments());
  DenseMap<mlir::Value, size_t> depthOf;
  for (auto [axis, index] : llvm::enumerate(indices))
    depthOf[index] = axis + 1;
  // What an update has written changes with every step.
  for (mlir::Value current : tensorsIn(body.getArguments()))
    depthOf[current] = indices.size();

  DenseMap<mlir::Operation *, size_t> depths;
  for (mlir::Operation &op : body.without_terminator()) {
    size_t depth = 0;
    for (mlir::Value input : inputsOf(&op))
      depth = std::max(depth, depthOf.lookup(input));
    depths[&op] = depth;
    for (mlir::Value result : op.getResults())
      depthOf[result] = depth;
  }
  return depths;
}

} // namespace tenon
