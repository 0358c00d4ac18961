/// Maps and reductions.

#include "exporters/Elementary.h"
#include "exporters/tosa/Lowering.h"
#include "exporters/tosa/preparation/Expansions.h"

namespace tenon::tosa {
namespace {

using enum Function;

/// Whether `value` is rounded to an integer a few ops later, so that its last bit can matter.
bool isRoundedLater(mlir::Value value, int steps = 5) {
  return steps > 0 && llvm::any_of(value.getUsers(), [&](mlir::Operation *user) {
           auto map = dyn_cast<MapOp>(user);
           if (!map)
             return has<traits::MovesData>(user) && isRoundedLater(user->getResult(0), steps - 1);
           Function function = map.getFunction();
           if (llvm::is_contained({Floor, Ceil, Round, Trunc}, function) ||
               (function == Convert && isInteger(dtypeOf(map))))
             return true;
           return isFloat(dtypeOf(map)) && infoOf(function).cost <= infoOf(Div).cost &&
                  isRoundedLater(map, steps - 1);
         });
}

/// Whether `value` is only subtracted, as the largest logit is by a softmax.
bool isOnlySubtracted(mlir::Value value) {
  return llvm::all_of(value.getUsers(), [](mlir::Operation *user) {
    auto map = dyn_cast<MapOp>(user);
    return map ? map.getFunction() == Sub
               : has<traits::View>(user) && isOnlySubtracted(user->getResult(0));
  });
}

/// `sums + addend` as one op, if `sums` is a convolution without a bias and `addend` can be that.
Wire withBias(const Wire &sums, const Wire &addend) {
  constexpr unsigned biasPosition = 2;
  Code &code = *sums.code;
  mlir::Operation *source = sums.value.getDefiningOp();
  if (!source || !source->hasAttr("dilation") || product(addend.shape) != addend.shape.back() ||
      addend.shape.back() != sums.shape.back() ||
      code.uniformValue(code.wireOf(source->getOperand(biasPosition), {}, sums.dtype)) != 0)
    return {};
  SmallVector<mlir::Value> operands(source->getOperands());
  operands[biasPosition] = reshape(addend, addend.shape.back()).value;
  return code.op(source->getName().stripDialect(), operands, sums.shape, sums.dtype,
                 source->getAttrs());
}

} // namespace

/// Clamps of indices are mostly settled by the ranges of their operands.
std::optional<View> Lowering::decided(MapOp op, ArrayRef<View> operands) {
  Function function = op.getFunction();
  if (std::optional<double> test = uniformValue(operands[0]); test && function == Select)
    return operands[*test != 0 ? 1 : 2];
  DType dtype = demoted(op.getInputs().back());
  if (!isInteger(dtype) || !llvm::is_contained({Less, Min, Max}, function) || operands[0].combine ||
      operands[1].combine)
    return std::nullopt;
  Interval a = operands[0].sources[0].wire.range.meet(rangeOf(dtype));
  Interval b = operands[1].sources[0].wire.range.meet(rangeOf(dtype));
  if (function == Less && (a.high < b.low || a.low >= b.high))
    return View::of(code.filled({}, a.high < b.low, DType::Bool)).broadcasted(shapeOf(op));
  if (function != Less && (a.high <= b.low || a.low >= b.high))
    return operands[(a.high <= b.low) == (function == Min) ? 0 : 1];
  return std::nullopt;
}

void Lowering::lower(MapOp op) {
  Function function = op.getFunction();
  DType from = demoted(op.getInputs().back()), to = demoted(op);
  if (!isPrimitive(function, from, to))
    return lowerAs(op, [&] {
      return function == Bitcast
                 ? floatBitcast(op)
                 : exporters::inSimplerFunctions(function, tensorsOf(op.getInputs()));
    });
  auto operands = llvm::map_to_vector<3>(op.getInputs(), [&](mlir::Value x) { return viewOf(x); });
  if (std::optional<View> known = function == Div ? averageOf(op) : decided(op, operands))
    return define(op, *known);

  bool isExact = (function == Div || function == Sqrt) && isRoundedLater(op);
  bool addsBias = function == Add && op.getOperand(0).hasOneUse() &&
                  op.getOperand(0).getDefiningOp<ConvolutionOp>();
  define(op, pointwise(operands, [=](ArrayRef<Wire> x) {
           Wire fused = addsBias ? withBias(x[0], x[1]) : Wire();
           return fused ? fused : apply(function, x, from, to, isExact);
         }));
}

void Lowering::lower(ReduceOp op) {
  Function function = op.getFunction();
  DType dtype = demoted(op);
  View view = viewOf(op.getInput());
  if (view.isEmpty())
    return define(op, constantView(identityOf(function, dtype)).broadcasted(shapeOf(op)));
  if (function == Mul && isInteger(dtype))
    return lowerAs(op, [&] { return integerProduct(tensorOf(op.getInput()), op.getAxes()); });

  bool accumulates = function == Add || function == Mul;
  DType wide = accumulates ? accumulatorOf(dtype) : dtype;
  auto converted = [&](const View &x, DType to) {
    return wide == dtype ? x : pointwise(x, [=](ArrayRef<Wire> y) { return cast(y[0], to); });
  };
  // MLIR starts a maximum from the lowest finite number, so it never gives an infinity below that.
  bool mendsInfinity = isFloat(dtype) && !accumulates && !isOnlySubtracted(op);
  double identity = identityOf(function, dtype).real(0);
  auto along = [&](const Wire &x, int64_t axis) {
    Wire result = applyAlong(function, x, axis, wide);
    return mendsInfinity ? choose(reduce("all", isEqual(x, identity), axis), identity, result)
                         : result;
  };
  define(op, converted(reduce(converted(view, wide), op.getAxes(), accumulates, along), dtype));
}

} // namespace tenon::tosa
