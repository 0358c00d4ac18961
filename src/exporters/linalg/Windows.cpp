/// Padding for windows, and pools. The core has no op for a pool, so it is known by its meaning: a
/// fold of the elements in a window, with nothing for those outside the input.

#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {
namespace {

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

/// Empty if there is none.
std::string nameOfPool(Function function, DType dtype, size_t rank) {
  constexpr llvm::StringLiteral layouts[] = {"nwc", "nhwc", "ndhwc"};
  bool isUnsignedMax = function == Function::Max && isUnsigned(dtype);
  if (rank < 1 || rank > std::size(layouts) || dtype == DType::Bool || (isUnsignedMax && rank == 3))
    return "";
  return format("linalg.pooling_{0}_{1}{2}", layouts[rank - 1],
                function == Function::Max ? "max" : "sum", isUnsignedMax ? "_unsigned" : "");
}

} // namespace

SmallVector<mlir::NamedAttribute> Lowering::attributesOf(ArrayRef<int64_t> strides,
                                                         ArrayRef<int64_t> dilations) {
  return {{"strides", code.getI64TensorAttr(strides)},
          {"dilations", code.getI64TensorAttr(dilations)}};
}

Value Lowering::padForWindows(Value input, const Windows &windows, ArrayRef<Dim> shape,
                              Value scalar, Dims &padded) {
  padded = Dims(shapeOf(input));
  Dims low(padded.size(), 0);
  for (auto [axis, taps] : llvm::enumerate(windows.taps)) {
    Dim span = (taps - 1) * windows.dilations[axis] + 1;
    Dim &size = padded[axis + 1];
    size = size + (low[axis + 1] = windows.low[axis]);
    Dim missing = facts.simplify((shape[axis + 1] - 1) * windows.strides[axis] + span - size);
    // With a stride the last window ends at a place that varies. More padding than it needs does
    // no harm, and can be a constant.
    Dim high = facts.simplify(max(missing, 0));
    if (!high.constant() && span.constant())
      for (int64_t enough : llvm::seq(std::min<int64_t>(span.offset(), 64)))
        if (facts.proves(le(missing, enough))) {
          high = enough;
          break;
        }
    size = facts.simplify(size + high);
  }
  return tensors.pad(whole(input), shapeOf(input), low, padded, scalar);
}

Value Lowering::lowerPool(GenerateOp op, FoldOp fold) {
  std::optional<Taps> taps = fold.getNumResults() == 1 ? matchTaps(fold) : std::nullopt;
  ArrayRef<Dim> shape = shapeOf(op);
  if (!taps || shape.size() < 3 || taps->load.getIndex().size() != shape.size())
    return {};
  Value input = taps->load.getInput();
  DType dtype = dtypeOf(input);
  std::string name = nameOfPool(taps->function, dtype, shape.size() - 2);
  if (name.empty())
    return {};

  Windows windows;
  Facts inside = facts;
  Dims position = symbolsIn(op.getBody().getArguments());
  size_t tapsUsed = 0;
  for (auto [axis, index, size] : llvm::enumerate(taps->load.getIndex(), shapeOf(input))) {
    if (axis == 0 || axis + 1 == shape.size()) {
      if (size != shape[axis] || index != (size == 1 ? 0 : position[axis]))
        return {};
      continue;
    }
    Dim rest = index;
    std::optional<int64_t> stride = shape[axis] == 1 ? 1 : takeStep(rest, position[axis]);
    bool hasTap = tapsUsed < taps->symbols.size() && rest.mentions(taps->symbols[tapsUsed]);
    std::optional<int64_t> dilation = hasTap ? takeStep(rest, taps->symbols[tapsUsed]) : 1;
    Dim extent = hasTap ? taps->extents[tapsUsed++] : 1;
    if (!stride || !dilation || !dims.isDefined(rest) || !(extent.constant() > 0))
      return {};
    windows.taps.push_back(extent);
    windows.strides.push_back(*stride);
    windows.dilations.push_back(*dilation);
    windows.low.push_back(-rest);
    for (Condition bound : {ge(index, 0), lt(index, size)}) {
      if (inside.prove(bound) == Proof::No)
        return {};
      inside.assume(bound);
    }
  }
  // A load lies inside its tensor, so only the converse is left to prove.
  if (tapsUsed < taps->symbols.size() || !inside.proves(ge(taps->guard, 1)))
    return {};

  Value neutral = code.constant(types.scalar(identityOf(taps->function, types.demoted(dtype))));
  Dims padded;
  Values operands = {padForWindows(input, windows, shape, neutral, padded),
                     tensors.empty(windows.taps, neutral.getType())};
  return tensors.structured(name, operands, tensors.filled(shape, neutral),
                            attributesOf(windows.strides, windows.dilations), [&](ValueRange x) {
                              return applyFunction(code, types, taps->function, {x[2], x[0]}, dtype,
                                                   dtype);
                            });
}

} // namespace tenon::linalg
