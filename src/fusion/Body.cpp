#include "fusion/Body.h"

#include "core/builder/Builder.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetVector.h"

namespace tenon {

mlir::Operation *kernelOf(mlir::Operation *op) {
  return op->getParentWithTrait<traits::ScalarBody>();
}

bool fitsWinograd(DotOp dot) {
  auto kernel = cast<GenerateOp>(kernelOf(dot));
  ArrayRef<Dim> extents = dot.getExtents();
  if (dot.getLayout() != OperandLayout::Packed || !isFloat(dtypeOf(dot)) ||
      shapeOf(kernel).size() != 4 || extents.size() != 3 || extents[0] != 3 || extents[1] != 3 ||
      !Matrices(kernel).batch.indices.empty() || !storedConstantOf(dot.getRight().getInput()))
    return false;
  auto [load, guard, fill] = dot.getLeft();
  if (!load || !extents[2].constant() || !shapeOf(kernel)[3].constant() ||
      extents[2].offset() % panelWidth != 0)
    return false;

  // Then a step of the window is the same as a step of its tap.
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  Dims taps = symbolsIn(dot.getBody().getArguments());
  return llvm::all_of(llvm::seq(2), [&](int axis) {
    Substitution step = {{indices[axis + 1], indices[axis + 1] + 1}, {taps[axis], taps[axis] - 1}};
    return substitute(load.getAddress(), step) == load.getAddress() &&
           substitute(guard, step) == guard;
  });
}

Matrices::Matrices(GenerateOp kernel, bool followsLeft) : columns(shapeOf(kernel).back()) {
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  column = indices.pop_back_val();
  DotOp dot = dotOf(kernel);
  Dim right = dot ? dot.getRight().getAddress() : 0;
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
    AxisGroup &group = right.mentions(index) ? batch : rows;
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
