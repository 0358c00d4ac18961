#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon {
namespace {

/// Views that do not cancel pile up, and each is undone on every other operand.
constexpr size_t mostViews = 6;

/// A value as reshapes and transposes of another.
struct Rearrangement {
  mlir::Value base;
  /// The last to be applied comes first.
  SmallVector<mlir::Operation *> views;

  explicit Rearrangement(mlir::Value value) : base(value) {
    while (has<traits::Rearranges>(base.getDefiningOp())) {
      views.push_back(base.getDefiningOp());
      base = views.back()->getOperand(0);
    }
  }

  Tensor apply(Tensor x) const {
    for (mlir::Operation *view : llvm::reverse(views)) {
      auto transposition = dyn_cast<TransposeOp>(view);
      x = transposition ? transpose(x, transposition.getPermutation())
                        : reshape(x, shapeOf(view->getResult(0)));
    }
    return x;
  }

  Tensor undo(Tensor x) const {
    for (mlir::Operation *view : views) {
      auto transposition = dyn_cast<TransposeOp>(view);
      x = transposition
              ? transpose(x, mlir::invertPermutationVector(transposition.getPermutation()))
              : reshape(x, shapeOf(view->getOperand(0)));
    }
    return x;
  }
};

class Sinker {
public:
  explicit Sinker(mlir::func::FuncOp function) : builder(function, evaluateOp) {}

  void visit(mlir::Operation *op) {
    builder.moveBefore(op);
    if (isa<GenerateOp>(op) || has<traits::Contraction>(op))
      anchor(op->getResult(0));
    else if (auto map = dyn_cast<MapOp>(op))
      sinkPast(map);
    else if (auto concat = dyn_cast<ConcatOp>(op))
      sinkPast(concat);
    else if (isa<ReshapeOp, TransposeOp>(op))
      mergeWithOperand(op);
  }

private:
  void anchor(mlir::Value value) { anchors.try_emplace(value, anchors.size() + 1); }

  void sinkPast(MapOp op) {
    // Follow the operand that is computed last: its kernel is the one that can take this op.
    auto operands =
        llvm::map_to_vector(op.getInputs(), [](mlir::Value x) { return Rearrangement(x); });
    Rearrangement &lead = *llvm::max_element(operands, [&](const auto &a, const auto &b) {
      return anchors.lookup(a.base) < anchors.lookup(b.base);
    });
    if (!anchors.contains(lead.base) || lead.views.size() > mostViews)
      return;
    if (lead.views.empty())
      return anchor(op);
    Tensor result = op.buildOn(
        llvm::map_to_vector(op.getInputs(), [&](mlir::Value x) { return lead.undo(tensorOf(x)); }));
    anchor(valueOf(result));
    builder.replace(op, lead.apply(result));
  }

  /// Only where all parts are transposed alike: otherwise one would be transposed twice. Bytes are
  /// the exception, as any that a quantised network joins are views of channels-last ones.
  void sinkPast(ConcatOp op) {
    auto orderOf = [](mlir::Value part) {
      auto transposition = part.getDefiningOp<TransposeOp>();
      return transposition ? Axes(transposition.getPermutation()) : Axes();
    };
    auto orders = llvm::map_to_vector(op.getParts(), orderOf);
    if (isByte(dtypeOf(op)))
      llvm::erase(orders, Axes());
    if (orders.empty() || orders.front().empty() || !llvm::all_equal(orders))
      return;
    const Axes &order = orders.front();
    Tensors bases;
    for (mlir::Value part : op.getParts())
      bases.push_back(transpose(tensorOf(part), mlir::invertPermutationVector(order)));
    Tensor result = concat(bases, order[op.getAxis()]);
    anchor(valueOf(result));
    builder.replace(op, transpose(result, order));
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
  /// Results of kernels and of the pointwise ops after them, numbered in program order.
  DenseMap<mlir::Value, unsigned> anchors;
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
