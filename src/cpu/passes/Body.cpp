#include "cpu/passes/Body.h"

#include "core/builder/Builder.h"
#include "cpu/passes/Estimate.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetVector.h"

namespace tenon::cpu {

mlir::Operation *kernelOf(mlir::Operation *op) {
  do
    op = op->getParentOp();
  while (op && !isa<GenerateOp, UpdateOp>(op));
  return op;
}

DotOp dotOf(mlir::Operation *kernel) {
  if (!isa<GenerateOp>(kernel))
    return {};
  auto dots = kernel->getRegion(0).getOps<DotOp>();
  return dots.empty() ? DotOp() : *dots.begin();
}

GuardedLoad leftFactorOf(DotOp dot) {
  mlir::Value factor = yieldedBy(dot.getBody())[0];
  Dim guard = 1;
  if (auto choice = factor.getDefiningOp<IfOp>()) {
    guard = choice.getCondition().getDefiningOp<FromDimsOp>().getValues().front();
    factor = yieldedBy(choice.getThen())[0];
  }
  auto load = factor.getDefiningOp<LoadOp>();
  return {load, load ? guard : 0};
}

LoadOp rightFactorOf(DotOp dot) { return yieldedBy(dot.getBody())[1].getDefiningOp<LoadOp>(); }

Matrices::Matrices(GenerateOp kernel, bool followsLeft) : columns(shapeOf(kernel).back()) {
  Dims indices = symbolsIn(kernel.getBody().getArguments());
  column = indices.pop_back_val();
  DotOp dot = dotOf(kernel);
  Dim right = dot ? rightFactorOf(dot).getAddress() : 0;
  SmallVector<std::pair<Dim, Dim>> axes;
  for (auto [index, extent] : llvm::zip(indices, shapeOf(kernel)))
    axes.emplace_back(index, extent);
  if (LoadOp left = dot && followsLeft ? leftFactorOf(dot).load : LoadOp()) {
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

bool hasLoop(mlir::Operation *op) {
  return op->walk([](FoldOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

double costOf(mlir::Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return infoOf(map.getFunction()).cost;
  double cost = isa<ConstantOp, YieldOp>(op) ? 0 : 1;
  for (mlir::Region &region : op->getRegions())
    for (mlir::Operation &inner : region.front())
      cost += costOf(&inner);
  auto fold = dyn_cast<FoldOp>(op);
  return fold ? cost * estimateCount(fold.getExtents()) : cost;
}

SmallVector<mlir::Value> inputsOf(mlir::Operation *op) {
  llvm::SetVector<mlir::Value> inputs(llvm::from_range, op->getOperands());
  mlir::getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return SmallVector<mlir::Value>(inputs.getArrayRef());
}

std::optional<Dim> strideIn(Dim address, Dim index) {
  std::optional<Line> line = lineIn(address, index);
  if (!line || line->slope.mentions(index) || line->rest.mentions(index))
    return std::nullopt;
  return line->slope;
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

} // namespace tenon::cpu
