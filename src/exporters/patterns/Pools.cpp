#include "exporters/patterns/Pools.h"

#include "exporters/patterns/Scopes.h"

namespace tenon::exporters {
namespace {

using mlir::Value;

/// Nested folds that combine one load for each tap.
struct Taps {
  Dims symbols;
  Dims extents;
  Function function;
  LoadOp load;
  /// 1 where the load is made.
  Dim guard = 1;
};

bool isIdentity(Value value, Function function) {
  std::optional<Array> array = constantOf(value);
  return array && array->real(0) == identityOf(function, array->dtype()).real(0);
}

std::optional<Taps> matchTaps(FoldOp outer) {
  if (outer.walk([](RequireOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    return std::nullopt;
  Taps taps;
  Value carried = outer.getInitial().front();
  Value next = outer.getResult(0);
  while (auto fold = next.getDefiningOp<FoldOp>()) {
    if (fold.getNumResults() != 1 || fold.getInitial().front() != carried)
      return std::nullopt;
    taps.symbols.append(symbolsIn(fold.getBody().getArguments()));
    taps.extents.push_back(fold.getExtents().front());
    carried = fold.getBody().getArgument(0);
    next = yieldedBy(fold.getBody()).front();
  }
  auto step = next.getDefiningOp<MapOp>();
  if (!step || (step.getFunction() != Function::Add && step.getFunction() != Function::Max) ||
      step.getInputs().front() != carried ||
      !isIdentity(outer.getInitial().front(), step.getFunction()))
    return std::nullopt;
  taps.function = step.getFunction();

  Value term = step.getInputs().back();
  if (auto choice = term.getDefiningOp<IfOp>()) {
    auto condition = choice.getCondition().getDefiningOp<FromDimsOp>();
    if (!condition || choice.getNumResults() != 1 ||
        !isIdentity(yieldedBy(choice.getOtherwise()).front(), taps.function))
      return std::nullopt;
    taps.guard = condition.getValues().front();
    term = yieldedBy(choice.getThen()).front();
  }
  taps.load = term.getDefiningOp<LoadOp>();
  return taps.load ? std::optional(taps) : std::nullopt;
}

/// Takes `symbol` out of `dim`, and returns its coefficient if that is a positive constant.
std::optional<int64_t> takeStep(Dim &dim, Dim symbol) {
  std::optional<Line> line = lineIn(dim, symbol);
  if (!line || line->slope.constant() <= 0)
    return std::nullopt;
  dim = line->rest;
  return line->slope.constant();
}

} // namespace

Dim Windows::high(size_t axis, Dim size, Dim positions, const Facts &facts) const {
  constexpr int64_t mostTried = 64;
  Dim missing = facts.simplify((positions - 1) * strides[axis] + span(axis) - size - low[axis]);
  Dim exact = facts.simplify(max(missing, 0));
  if (!exact.constant() && span(axis).constant())
    for (int64_t enough : llvm::seq(std::min(span(axis).offset() + strides[axis], mostTried)))
      if (facts.proves(le(missing, enough)))
        return enough;
  return exact;
}

Windows windowsOf(ConvolutionOp op) {
  return {Dims(shapeOf(op.getWeights()).drop_back(2)), Sizes(op.getStrides()),
          Sizes(op.getDilations()), Dims(op.getLow())};
}

std::optional<Pooling> matchPool(GenerateOp op, FoldOp fold, const Facts &facts) {
  std::optional<Taps> taps = fold.getNumResults() == 1 ? matchTaps(fold) : std::nullopt;
  ArrayRef<Dim> shape = shapeOf(op);
  if (!taps || shape.size() < 3 || taps->load.getIndex().size() != shape.size())
    return std::nullopt;
  Value input = taps->load.getInput();

  Windows windows;
  Facts inside = facts;
  Dims position = symbolsIn(op.getBody().getArguments());
  size_t tapsUsed = 0;
  for (auto [axis, index, size] : llvm::enumerate(taps->load.getIndex(), shapeOf(input))) {
    if (axis == 0 || axis + 1 == shape.size()) {
      if (size != shape[axis] || index != (size == 1 ? 0 : position[axis]))
        return std::nullopt;
      continue;
    }
    Dim rest = index;
    std::optional<int64_t> stride = shape[axis] == 1 ? 1 : takeStep(rest, position[axis]);
    bool hasTap = tapsUsed < taps->symbols.size() && rest.mentions(taps->symbols[tapsUsed]);
    std::optional<int64_t> dilation = hasTap ? takeStep(rest, taps->symbols[tapsUsed]) : 1;
    Dim extent = hasTap ? taps->extents[tapsUsed++] : 1;
    if (!stride || !dilation || !isDefinedOutside(rest, op) || !(extent.constant() > 0))
      return std::nullopt;
    windows.taps.push_back(extent);
    windows.strides.push_back(*stride);
    windows.dilations.push_back(*dilation);
    windows.low.push_back(-rest);
    for (Condition bound : {ge(index, 0), lt(index, size)}) {
      if (inside.prove(bound) == Proof::No)
        return std::nullopt;
      inside.assume(bound);
    }
  }
  // A load lies inside its tensor, so only the converse is left to prove.
  if (tapsUsed < taps->symbols.size() || !inside.proves(ge(taps->guard, 1)))
    return std::nullopt;
  return Pooling{taps->function, input, windows};
}

} // namespace tenon::exporters
