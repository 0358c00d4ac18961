#include "core/builder/Builder.h"
#include "fusion/Body.h"
#include "fusion/Ownership.h"
#include "fusion/Passes.h"
#include "fusion/Rows.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/SetVector.h"

namespace tenon {
namespace {

/// LLVM's time grows faster than a kernel does.
constexpr size_t mostKernels = 8;

bool shouldJoin(GenerateOp kernel, const CostModel &cost) {
  if (!kernel || !isRowwise(kernel))
    return false;
  DotOp dot = dotOf(kernel);
  return dot ? cost.prefersGroup(Matrices(kernel).lines(), dot.getExtents().back(),
                                 shapeOf(kernel).back())
             : hasLoop(kernel);
}

/// The kernels that lead up to one, from last to first.
class Chain {
public:
  Chain(GenerateOp last, const CostModel &cost) {
    add(last);
    for (size_t next = 0; next < kernels.size(); ++next)
      kernels[next]->walk([&](LoadOp load) {
        auto source = storageOf(load.getInput()).getDefiningOp<GenerateOp>();
        SmallVector<mlir::Operation *> reshapes;
        if (fits(source, cost) && isReadByRows(source, source, reshapes)) {
          add(source);
          llvm::append_range(views, reshapes);
        }
      });
  }

  /// Returns the ops that have moved.
  SmallVector<mlir::Operation *> wrap() {
    if (kernels.size() < 2)
      return {};
    SmallVector<mlir::Operation *> ops = views;
    llvm::append_range(ops, kernels);
    llvm::sort(ops, [](mlir::Operation *a, mlir::Operation *b) { return a->isBeforeInBlock(b); });
    enclose(GroupOp::getOperationName(), ops);
    return ops;
  }

private:
  void add(GenerateOp kernel) {
    kernels.insert(kernel);
    if (dotOf(kernel))
      rows = rowsInBatchOf(kernel);
  }

  bool fits(GenerateOp source, const CostModel &cost) const {
    return source && !kernels.contains(source) && kernels.size() < mostKernels &&
           source->getBlock() == kernels.front()->getBlock() && shouldJoin(source, cost) &&
           writesRowsInOrder(source) &&
           (!rows || !dotOf(source) || proves(eq(*rows, rowsInBatchOf(source))));
  }

  /// `value` is `source` under some shape.
  bool isReadByRows(mlir::Value value, GenerateOp source,
                    SmallVector<mlir::Operation *> &reshapes) const {
    return llvm::all_of(value.getUsers(), [&](mlir::Operation *user) {
      if (has<traits::Aliases>(user) && user->getBlock() == source->getBlock())
        return isReadByRows(reshapes.emplace_back(user)->getResult(0), source, reshapes);
      auto load = dyn_cast<LoadOp>(user);
      return load && kernels.contains(kernelOf(load)) &&
             readsOwnRow(load, source, /*isLast=*/kernelOf(load) == kernels.front());
    });
  }

  llvm::SetVector<mlir::Operation *> kernels;
  SmallVector<mlir::Operation *> views;
  /// In each batch, which all its products must agree on.
  std::optional<Dim> rows;
};

} // namespace

void groupRows(mlir::func::FuncOp function, const PassContext &context) {
  Builder builder(function, nullptr);
  DenseSet<mlir::Operation *> moved;
  SmallVector<mlir::Operation *> ops = tensorOpsOf(function);
  for (mlir::Operation *op : llvm::reverse(ops))
    if (auto kernel = dyn_cast<GenerateOp>(op);
        !moved.contains(op) && shouldJoin(kernel, context.cost))
      moved.insert_range(Chain(kernel, context.cost).wrap());
}

} // namespace tenon
