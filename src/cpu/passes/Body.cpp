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

/// The op of `value`, which the kernels can read in no other form.
template <typename Op> static Op expect(mlir::Value value) {
  if (auto op = value.getDefiningOp<Op>())
    return op;
  fail<InternalError>("{0}: a contraction needs {1} here", describe(value.getLoc()),
                      Op::getOperationName());
}

static std::optional<uint8_t> fillOf(mlir::Value factor) {
  std::optional<Array> value = constantOf(factor);
  if (!value || (value->dtype() != DType::U8 && value->real(0) != 0))
    return std::nullopt;
  return static_cast<uint8_t>(value->real(0));
}

GuardedLoad leftFactorOf(DotOp dot) {
  mlir::Value factor = yieldedBy(dot.getBody())[0];
  if (std::optional<uint8_t> fill = fillOf(factor))
    return {{}, 0, *fill};
  auto choice = factor.getDefiningOp<IfOp>();
  std::optional<uint8_t> fill = choice ? fillOf(yieldedBy(choice.getOtherwise())[0]) : std::nullopt;
  if (!fill)
    return {expect<LoadOp>(factor), 1};
  return {expect<LoadOp>(yieldedBy(choice.getThen())[0]),
          expect<FromDimsOp>(choice.getCondition()).getValues().front(), *fill};
}

static LoadOp firstLoadOf(mlir::Value scalar) {
  auto map = scalar.getDefiningOp<MapOp>();
  return map ? firstLoadOf(map.getOperand(0)) : expect<LoadOp>(scalar);
}

LoadOp rightFactorOf(DotOp dot) { return firstLoadOf(yieldedBy(dot.getBody())[1]); }

bool isInRightFactor(DotOp dot, LoadOp load) {
  mlir::Value scalar = load;
  while (scalar.hasOneUse() && isa<MapOp>(*scalar.user_begin()))
    scalar = scalar.user_begin()->getResult(0);
  return scalar == yieldedBy(dot.getBody())[1];
}

RightStorage storageOfRight(DotOp dot) {
  RightStorage storage{rightFactorOf(dot)};
  for (auto map = yieldedBy(dot.getBody())[1].getDefiningOp<MapOp>(); map;
       map = map.getOperand(0).getDefiningOp<MapOp>()) {
    if (map.getFunction() == Function::Mul)
      storage.scales = firstLoadOf(map.getOperand(1));
    else if (map.getFunction() == Function::Sub)
      storage.zeros = firstLoadOf(map.getOperand(1));
    else if (map.getFunction() == Function::And)
      storage.isInNibbles = true;
  }
  if (storage.scales) {
    // The first step of depth that has another scale.
    Dim address = storage.scales.getAddress();
    Dim k = symbolOf(dot.getBody().getArguments().back());
    auto steps = llvm::seq(dot.getExtents().back().offset());
    storage.groupSize = *llvm::partition_point(steps, [&](int64_t step) {
      return evaluate(address, [&](Dim symbol) { return symbol == k ? step : 0; }) == 0;
    });
  }
  return storage;
}

bool readsRuns(DotOp dot, LoadOp load) {
  mlir::Region &body =
      dot.getMethod() == Method::Lanewise ? kernelOf(dot)->getRegion(0) : dot.getBody();
  mlir::Value index = body.getArguments().back();
  return !load || proves(le(*extentOf(index), 1)) ||
         strideIn(simplify(load.getAddress()), symbolOf(index)) == Dim(1);
}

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
