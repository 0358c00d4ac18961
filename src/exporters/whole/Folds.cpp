/// A fold in all lanes: unrolled, as a reduction over one more axis, or as a loop.

#include "dim/Joined.h"
#include "exporters/whole/Lanes.h"

namespace tenon::exporters {
namespace {

/// The taps of a cubic resize. A reduction of so few would store each term first.
constexpr int64_t mostUnrolledTerms = 4;
/// A 5 x 5 window, or a few steps of Newton's method. A loop is slow on an accelerator.
constexpr int64_t mostUnrolledSteps = 25;
/// A loose bound on the steps of a fold wastes work in every lane.
constexpr int64_t largestLooseBound = 64;

/// The function, if each step only combines terms into the one carried value.
std::optional<Function> reductionOf(FoldOp op) {
  mlir::Value carried = op.getBody().getArgument(0);
  mlir::Operation *next = yieldedBy(op.getBody()).front().getDefiningOp();
  if (op.getNumResults() != 1 || !carried.hasOneUse() || *carried.user_begin() != next ||
      !next->hasOneUse())
    return std::nullopt;
  if (auto inner = dyn_cast<FoldOp>(next))
    return reductionOf(inner);
  auto step = dyn_cast<MapOp>(next);
  return step && isReduction(step.getFunction()) ? std::optional(step.getFunction()) : std::nullopt;
}

Dim indexOf(FoldOp op) { return symbolOf(op.getBody().getArguments().back()); }

} // namespace

Tensors Lanes::step(FoldOp op, ArrayRef<Tensor> carried) {
  for (auto [argument, value] : llvm::zip(op.getBody().getArguments(), carried))
    supply(argument, value);
  return run(op.getBody());
}

Tensor Lanes::reduceAll(FoldOp op, Function function, Dim most, Tensor count) const {
  Lanes inner = *this;
  inner.symbols.insert(inner.symbols.begin(), indexOf(op));
  inner.sizes.insert(inner.sizes.begin(), most);
  Tensor identity = constant(identityOf(function, dtypeOf(op.getResult(0))));
  Tensor terms = inner.step(op, identity).front();
  if (count)
    terms = where(inner.evaluate(indexOf(op)) < count, terms, identity);
  terms = broadcastTo(terms, broadcastShapes(terms.shape(), joined(most, Dims(sizes.size(), 1))));
  return squeeze(reduce(function, terms, 0), 0);
}

Tensors Lanes::loop(FoldOp op, ArrayRef<Tensor> initial, Dim most, Tensor count) const {
  Tensors start = {holds(gt(most, 0)), fromDim(0)};
  for (Tensor value : initial)
    start.push_back(broadcastTo(value, sizes));
  Tensors end = whileLoop(start, [&](ArrayRef<Tensor> state) {
    Lanes inner = *this;
    inner.define(indexOf(op), state[1]);
    Tensor counter = state[1] + 1;
    Tensors next = {counter < fromDim(most), counter};
    for (auto [value, old] :
         llvm::zip_equal(inner.step(op, state.drop_front(2)), state.drop_front(2)))
      next.push_back(broadcastTo(count ? where(state[1] < count, value, old) : value, sizes));
    return next;
  });
  return Tensors(ArrayRef(end).drop_front(2));
}

Tensors Lanes::fold(FoldOp op, Tensors initial) const {
  Dim extent = settled(op.getExtents().front());
  Dim most = simplify(max(extent, 0));
  Lanes inner = *this;
  // Null if every lane takes `most` steps.
  Tensor count;
  bool isFromData = false;
  if (!isUniform(extent)) {
    inner.isGuarded = inner.isRagged = true;
    count = evaluate(extent);
    Tensor largest =
        maximum(reduce(Function::Max, count, llvm::to_vector(llvm::seq(count.rank()))), 0);
    Interval::Bound bound = Builder::current().facts().range(most).high;
    isFromData = !largest.carried() && bound > largestLooseBound;
    most = largest.carried() || isFromData ? bind(largest) : Dim(static_cast<int64_t>(bound));
  }

  std::optional<Function> function = reductionOf(op);
  if (most.constant() &&
      most.offset() <=
          std::max<int64_t>((function ? mostUnrolledTerms : mostUnrolledSteps) / copies, 1)) {
    inner.copies *= most.offset();
    for (int64_t turn : llvm::seq(most.offset())) {
      Lanes once = inner;
      once.fix(indexOf(op), turn);
      Tensors next = once.step(op, initial);
      for (auto [value, after] : llvm::zip_equal(initial, next))
        value = count ? where(count > turn, after, value) : after;
    }
    return initial;
  }
  // An axis whose size comes from data would rule out the back ends that need static shapes.
  if (function && !isFromData)
    return {combine(*function, initial.front(), inner.reduceAll(op, *function, most, count))};
  return inner.loop(op, initial, most, count);
}

} // namespace tenon::exporters
