#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "dim/Joined.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Rearrangement.h"
#include "transforms/Traversal.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
namespace {

/// Views that do not cancel pile up, and each is undone on every other operand.
constexpr size_t mostViews = 6;

/// Whether the views of `value` move the axis that is last in memory.
bool isTransposed(const Rearrangement &value) {
  std::optional<Layout> layout = Layout::of(value);
  return layout && layout->isTransposed();
}

/// The tensor that `repeated` repeats, with an axis for each factor of `layout` in the order of
/// memory. Absent if it is known only at run time along which axes it repeats.
Tensor alongFactors(BroadcastOp repeated, const Layout &layout) {
  ArrayRef<Dim> whole = shapeOf(repeated), own = shapeOf(repeated.getInput());
  Dims given = joined(Dims(whole.size() - own.size(), 1), own);
  Dims sizes;
  for (const Layout::Factor &factor : layout.factors) {
    if (given[factor.axis] != 1 && given[factor.axis] != whole[factor.axis])
      return {};
    sizes.push_back(given[factor.axis] == 1 ? 1 : factor.size);
  }
  return transpose(reshape(tensorOf(repeated.getInput()), sizes), layout.factorOrder());
}

/// `operand` in the shape of the base of `lead`. If it repeats within parts of the last axis, as
/// the mean of a group of channels does, it is first stored with a value for each element of that
/// axis.
Tensor undoOn(const Rearrangement &lead, mlir::Value operand) {
  auto repeated = operand.getDefiningOp<BroadcastOp>();
  std::optional<Layout> layout =
      repeated && !tensorOf(operand).uniformValue() ? Layout::of(lead) : std::nullopt;
  Tensor small = layout && layout->isTransposed() ? alongFactors(repeated, *layout) : Tensor();
  if (!layout || !small)
    return lead.undo(tensorOf(operand));
  Dims sizes, outer, inner;
  for (auto [place, position] : llvm::enumerate(layout->factorOrder())) {
    const Layout::Factor &factor = layout->factors[position];
    sizes.push_back(factor.size);
    if (factor.begin + 1 >= static_cast<double>(shapeOf(lead.base).size()))
      inner.push_back(factor.size);
    else
      outer.push_back(small.dim(static_cast<int64_t>(place)));
  }
  if (small.count() != product(outer) && small.shape() != joined(outer, inner)) {
    Tensor lines = reshape(broadcastTo(small, joined(outer, inner)), joined(outer, product(inner)));
    small = reshape(generateUnchecked(lines.shape(), [&](Index index) { return lines.at(index); }),
                    joined(outer, inner));
  }
  return reshape(broadcastTo(small, sizes), shapeOf(lead.base));
}

class Sinker {
public:
  explicit Sinker(mlir::func::FuncOp function) : builder(function, evaluateOp) {}

  void visit(mlir::Operation *op) {
    builder.moveBefore(op);
    if (isa<GenerateOp>(op) || has<traits::Contraction>(op))
      anchor(op->getResult(0), !isa<GenerateOp>(op) || dotOf(op));
    else if (isa<ReshapeOp, TransposeOp>(op))
      mergeWithOperand(op);
    else
      llvm::TypeSwitch<mlir::Operation *>(op).Case<MapOp, ConcatOp, SliceOp, PadOp, ReduceOp>(
          [&](auto typed) { sinkPast(typed); });
  }

private:
  struct Anchor {
    /// In program order, from 1.
    size_t number = 0;
    /// Whether it is a contraction, or can be in the epilogue of one.
    bool takesEpilogue = false;
  };

  void anchor(mlir::Value value, bool takesEpilogue = false) {
    anchors.try_emplace(value, anchors.size() + 1, takesEpilogue);
  }

  /// The layout of `value`, if it is the transposed result of a kernel.
  std::optional<Layout> transposedLayoutOf(mlir::Value value) const {
    Rearrangement rearranged(value);
    std::optional<Layout> layout =
        anchors.contains(rearranged.base) ? Layout::of(rearranged) : std::nullopt;
    return layout && layout->isTransposed() ? layout : std::nullopt;
  }

  /// Gives `op` the result `base`, whose axes are in `order`.
  void replaceInOrder(mlir::Operation *op, Tensor base, ArrayRef<int64_t> order) {
    anchor(valueOf(base));
    builder.replace(op, transpose(base, mlir::invertPermutationVector(order)));
  }

  void sinkPast(MapOp op) {
    auto operands =
        llvm::map_to_vector(op.getInputs(), [](mlir::Value x) { return Rearrangement(x); });
    // Follow the operand whose kernel can take this op: a contraction that nothing else reads, or
    // else the one that is computed last. If that takes none, keep the op's own layout where some
    // other operand has it.
    auto rankOf = [&](const Rearrangement &x) {
      Anchor found = anchors.lookup(x.base);
      return std::pair(found.takesEpilogue && x.base.hasOneUse() && !isTransposed(x), found.number);
    };
    Rearrangement *lead = llvm::max_element(
        operands, [&](const auto &a, const auto &b) { return rankOf(a) < rankOf(b); });
    if (!anchors.contains(lead->base) || lead->views.size() > mostViews)
      return;
    bool takesEpilogue = anchors[lead->base].takesEpilogue;
    auto hasOwnLayout = [&](const Rearrangement &x) {
      return anchors.contains(x.base) && !isTransposed(x);
    };
    if (lead->views.empty() ||
        (!takesEpilogue && isTransposed(*lead) && llvm::any_of(operands, hasOwnLayout)))
      return anchor(op, takesEpilogue);
    Tensor result = op.buildOn(
        llvm::map_to_vector(op.getInputs(), [&](mlir::Value x) { return undoOn(*lead, x); }));
    anchor(valueOf(result), takesEpilogue);
    builder.replace(op, lead->apply(result));
  }

  /// The order in which to store the axes of a concatenation.
  Axes orderOf(ConcatOp op) const {
    auto undoing = [](mlir::Value part) {
      auto transposition = part.getDefiningOp<TransposeOp>();
      return transposition ? Axes(mlir::invertPermutationVector(transposition.getPermutation()))
                           : Axes();
    };
    if (auto orders = llvm::map_to_vector(op.getParts(), undoing);
        !orders.front().empty() && llvm::all_equal(orders))
      return orders.front();
    // Otherwise some part is transposed twice, which pays only where channels are joined. Any bytes
    // that a quantised network joins are views of channels-last ones.
    for (mlir::Value part : op.getParts())
      if (Axes order = undoing(part); isByte(dtypeOf(op)) && !order.empty())
        return order;
      else if (std::optional<Layout> layout = transposedLayoutOf(part);
               layout && layout->axisOrder().back() == op.getAxis())
        return layout->axisOrder();
    return {};
  }

  void sinkPast(ConcatOp op) {
    Axes order = orderOf(op);
    if (order.empty())
      return keepAnchor(op);
    auto bases = llvm::map_to_vector(
        op.getParts(), [&](mlir::Value part) { return transpose(tensorOf(part), order); });
    replaceInOrder(op, concat(bases, llvm::find(order, op.getAxis()) - order.begin()), order);
  }

  void sinkPast(SliceOp op) {
    std::optional<Layout> layout = transposedLayoutOf(op.getInput());
    if (!layout)
      return;
    Axes order = layout->axisOrder();
    Tensor part = transpose(tensorOf(op.getInput()), order);
    for (auto [place, axis] : llvm::enumerate(order))
      part = slice(part, static_cast<int64_t>(place), op.getStarts()[axis], shapeOf(op)[axis],
                   op.getSteps()[axis]);
    replaceInOrder(op, part, order);
  }

  void sinkPast(PadOp op) {
    std::optional<Layout> layout = transposedLayoutOf(op.getInput());
    if (!layout)
      return keepAnchor(op);
    Axes order = layout->axisOrder();
    Dims low, high;
    for (int64_t axis : order) {
      low.push_back(op.getLow()[axis]);
      high.push_back(shapeOf(op)[axis] - shapeOf(op.getInput())[axis] - low.back());
    }
    replaceInOrder(
        op, pad(transpose(tensorOf(op.getInput()), order), low, high, tensorOf(op.getValue())),
        order);
  }

  /// The parts of a transposed convolution are joined and cropped, and stay channels-last.
  void keepAnchor(mlir::Operation *op) {
    if (llvm::any_of(tensorsIn(op->getOperands()),
                     [&](mlir::Value x) { return anchors.contains(Rearrangement(x).base); }))
      anchor(op->getResult(0));
  }

  /// An axis of a group norm is made of factors that lie far apart, so those are the axes here.
  void sinkPast(ReduceOp op) {
    std::optional<Layout> layout = transposedLayoutOf(op.getInput());
    if (!layout)
      return;
    Axes order = layout->factorOrder(), reduced;
    Dims sizes;
    for (int64_t position : order) {
      const Layout::Factor &factor = layout->factors[position];
      if (llvm::is_contained(op.getAxes(), factor.axis))
        reduced.push_back(std::ssize(sizes));
      sizes.push_back(factor.size);
    }
    Tensor base = reshape(tensorOf(Rearrangement(op.getInput()).base), sizes);
    Tensor result = reduce(op.getFunction(), base, reduced);
    builder.replace(op,
                    reshape(transpose(result, mlir::invertPermutationVector(order)), shapeOf(op)));
  }

  /// A view that has sunk may now meet another of its kind, which the builder merges with it.
  void mergeWithOperand(mlir::Operation *op) {
    mlir::Operation *earlier = op->getOperand(0).getDefiningOp();
    if (!earlier || earlier->getName() != op->getName())
      return;
    Rearrangement last(op->getResult(0));
    last.views.truncate(1);
    builder.replace(op, last.apply(tensorOf(op->getOperand(0))));
  }

  Builder builder;
  /// Results of kernels and of the ops after them, whose layout is settled.
  DenseMap<mlir::Value, Anchor> anchors;
};

} // namespace

void sinkViews(mlir::func::FuncOp function) {
  {
    Sinker sinker(function);
    for (mlir::Operation *op : tensorOpsOf(function))
      sinker.visit(op);
  }
  simplifyOps(function);
}

} // namespace tenon
