/// Branches and loops. TOSA's regions see nothing outside them, and their values keep their shapes.
/// MLIR lowers neither a branch in a branch nor a loop in a loop, so those are avoided.

#include "exporters/patterns/Counters.h"
#include "exporters/tosa/Lowering.h"
#include "exporters/whole/Rewriting.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetVector.h"

namespace tenon::tosa {
namespace {

using Values = SmallVector<mlir::Value>;

constexpr int64_t mostUnrolledSteps = 64;
constexpr llvm::StringLiteral differentShapes =
    "its branches give different shapes, which TOSA cannot express";

bool isInside(const Code &code, StringRef name) {
  for (mlir::Operation *op = code.builder.getBlock()->getParentOp(); op; op = op->getParentOp())
    if (op->getName().getStringRef() == name)
      return true;
  return false;
}

/// Those of `values` whose counterpart in `results` has elements. The others are not passed.
Values nonEmpty(mlir::ValueRange values, mlir::ValueRange results) {
  Values kept;
  for (auto [value, result] : llvm::zip_equal(tensorsIn(values), tensorsIn(results)))
    if (!exporters::hasNoElements(shapeOf(result)))
      kept.push_back(value);
  return kept;
}

Values valuesIn(ArrayRef<Wire> wires) {
  return llvm::map_to_vector(wires, std::mem_fn(&Wire::value));
}

void yield(Code &code, mlir::ValueRange values) {
  code.builder.create(mlir::OperationState(code.location, "tosa.yield", values, {}));
}

/// Holds two regions until the operands and results of their op are known.
mlir::Operation *startOp(Code &code, StringRef name) {
  mlir::OperationState state(code.location, name);
  state.addRegion();
  state.addRegion();
  return code.builder.create(state);
}

mlir::ValueRange finishOp(Code &code, mlir::Operation *draft, mlir::ValueRange operands,
                          mlir::TypeRange results) {
  mlir::OperationState state(draft->getLoc(), draft->getName(), operands, results);
  for (mlir::Region &region : draft->getRegions())
    state.addRegion()->takeBody(region);
  draft->erase();
  return code.builder.create(state)->getResults();
}

/// Copies into the regions of `draft` the constants that they use. The other values from outside
/// become their last arguments, and are returned.
Values isolate(mlir::Operation *draft) {
  auto regions = llvm::make_pointer_range(draft->getRegions());
  llvm::SetVector<mlir::Value> captured;
  for (mlir::Region *region : regions) {
    for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(region->front())))
      if (op.getNumResults() > 0 && op.use_empty())
        op.erase();
    llvm::SetVector<mlir::Value> used;
    for (mlir::Operation &op : region->front())
      for (mlir::Value operand : op.getOperands())
        if (operand.getParentRegion() != region)
          used.insert(operand);
    auto builder = mlir::OpBuilder(region->front().back().getContext());
    builder.setInsertionPointToStart(&region->front());
    for (mlir::Value value : used)
      if (mlir::Operation *source = value.getDefiningOp(); source && source->hasAttr("values"))
        replaceAllUsesInRegionWith(value, builder.clone(*source)->getResult(0), *region);
      else
        captured.insert(value);
  }
  for (mlir::Region *region : regions)
    for (mlir::Value value : captured)
      replaceAllUsesInRegionWith(value, region->addArgument(value.getType(), value.getLoc()),
                                 *region);
  return Values(captured.getArrayRef());
}

} // namespace

Wire Lowering::carried(mlir::Value core) {
  const View &view = viewOf(core);
  if (view.isEmpty())
    code.refuse("it gives a tensor that may be empty, and TOSA has none");
  bool isPlain = countDynamic(shapeOf(core)) <= 1 && std::ssize(view.axes) <= largestLevelRank;
  return view.in(isPlain ? view.axes : Layout{flattened(view.axes)});
}

void Lowering::defineCarried(ArrayRef<mlir::Value> cores, mlir::ValueRange values,
                             ArrayRef<Wire> like) {
  for (auto [core, value, model] : llvm::zip(cores, values, like)) {
    Wire wire = code.wireOf(value, model.shape, model.dtype);
    wire.range = model.range;
    define(core, View::of(wire).reshaped(shapeOf(core)));
  }
}

void Lowering::lower(IfOp op) {
  for (mlir::Value result : tensorsIn(op.getResults())) {
    checkSizes(result);
    define(result, {});
  }
  if (std::optional<double> known = uniformValue(viewOf(op.getCondition()))) {
    mlir::Region &taken = *known != 0 ? op.getThen() : op.getOtherwise();
    lowerOps(taken.front().without_terminator());
    for (auto [result, value] : llvm::zip(op.getResults(), yieldedBy(taken)))
      define(result, viewOf(value));
    return;
  }

  if (isInside(code, "tosa.cond_if"))
    return lowerBothBranches(op);

  Values operands = {viewOf(op.getCondition()).in({}).value};
  mlir::Operation *draft = startOp(code, "tosa.cond_if");
  SmallVector<Wires, 2> branches;
  for (mlir::Region &region : op->getRegions())
    code.within(draft->getRegion(region.getRegionNumber()), [&](mlir::Block &) {
      lowerOps(region.front().without_terminator());
      Wires &values = branches.emplace_back();
      for (mlir::Value core : nonEmpty(yieldedBy(region), op.getResults()))
        values.push_back(cast(carried(core), storageOf(demoted(core))));
      yield(code, valuesIn(values));
    });
  for (auto [first, second] : llvm::zip_equal(branches[0], branches[1])) {
    if (first.value.getType() != second.value.getType())
      code.refuse(differentShapes);
    first.range = first.range.join(second.range);
  }
  operands.append(isolate(draft));
  defineCarried(nonEmpty(op.getResults(), op.getResults()),
                finishOp(code, draft, operands, mlir::ValueRange(valuesIn(branches[0]))),
                branches[0]);
}

void Lowering::lowerBothBranches(IfOp op) {
  View test = viewOf(op.getCondition());
  Wire outer = isTaken;
  for (mlir::Region &region : op->getRegions()) {
    Wire own = &region == &op.getThen() ? test.in({}) : ~test.in({});
    isTaken = outer ? outer & own : own;
    lowerOps(region.front().without_terminator());
  }
  isTaken = outer;
  code.location = op.getLoc();
  for (auto [result, first, second] :
       llvm::zip(op.getResults(), yieldedBy(op.getThen()), yieldedBy(op.getOtherwise()))) {
    if (first.getType() != second.getType())
      code.refuse(differentShapes);
    if (!viewOf(first).isEmpty())
      define(result, select(test.broadcasted(shapeOf(first)), viewOf(first), viewOf(second)));
  }
}

void Lowering::unroll(WhileOp op, int64_t steps) {
  auto pass = [&](mlir::ValueRange values, mlir::ValueRange names) {
    auto given = llvm::map_to_vector<2>(values, [&](mlir::Value core) { return viewOf(core); });
    for (auto [name, view] : llvm::zip(names, given))
      define(name, view);
  };
  mlir::ValueRange state = op.getInitial();
  for (; steps > 0; --steps) {
    pass(state, op.getBody().getArguments());
    lowerOps(op.getBody().front().without_terminator());
    state = yieldedBy(op.getBody());
  }
  pass(state, op.getResults());
}

void Lowering::lower(WhileOp op) {
  mlir::Block &body = op.getBody().front();
  for (auto [result, argument] : llvm::zip(tensorsIn(op.getResults()), body.getArguments())) {
    checkSizes(result);
    define(result, {});
    define(argument, {});
  }
  std::optional<double> starts = uniformValue(viewOf(op.getInitial().front()));
  std::optional<exporters::Counter> counter = exporters::matchCounter(op);
  std::optional<int64_t> limit = counter ? counter->limit.constant() : std::nullopt;
  bool nests = isInside(code, "tosa.while_loop") || !body.getOps<WhileOp>().empty();
  if (starts == 0 || (starts && nests && limit && *limit <= mostUnrolledSteps))
    return unroll(op, starts == 0 ? 0 : std::max<int64_t>(*limit, 1));

  Values results = nonEmpty(op.getResults(), op.getResults());
  Wires initial;
  for (auto [core, result] : llvm::zip_equal(nonEmpty(op.getInitial(), op.getResults()), results)) {
    Interval range;
    if (counter && result == op.getResult(counter->position))
      range = Interval{0, 1}.join(code.valueOf(counter->limit).range).meet({.low = 0});
    Wire wire = carried(core);
    initial.push_back(isInteger(demoted(core)) ? wrapped(wire, range, demoted(core)) : wire);
    initial.back().range = range;
  }

  if (isTaken)
    initial.front() = initial.front() & isTaken;

  mlir::Operation *draft = startOp(code, "tosa.while_loop");
  auto addArguments = [&](mlir::Block &block) {
    for (const Wire &wire : initial)
      block.addArgument(wire.value.getType(), op.getLoc());
  };
  code.within(draft->getRegion(0), [&](mlir::Block &block) {
    addArguments(block);
    yield(code, block.getArgument(0));
  });
  code.within(draft->getRegion(1), [&](mlir::Block &block) {
    addArguments(block);
    defineCarried(nonEmpty(body.getArguments(), op.getResults()), block.getArguments(), initial);
    lowerOps(body.without_terminator());
    code.location = op.getLoc();
    Values next;
    for (auto [core, like] :
         llvm::zip_equal(nonEmpty(yieldedBy(op.getBody()), op.getResults()), initial)) {
      next.push_back(cast(carried(core), like.dtype).value);
      if (next.back().getType() != like.value.getType())
        code.refuse("it changes the shape of a value, which TOSA cannot express");
    }
    yield(code, next);
  });
  Values operands = valuesIn(initial);
  operands.append(isolate(draft));
  mlir::Block &step = draft->getRegion(1).front();
  step.back().insertOperands(initial.size(), step.getArguments().drop_front(initial.size()));
  defineCarried(results, finishOp(code, draft, operands, mlir::ValueRange(operands)), initial);
}

} // namespace tenon::tosa
