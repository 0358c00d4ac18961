#include "core/builder/Builder.h"
#include "fusion/Attention.h"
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

bool canJoin(GenerateOp kernel) {
  return kernel && isRowwise(kernel) && (dotOf(kernel) || hasLoop(kernel));
}

/// Whether the right factor is an input that lies like the weight of a linear layer. A group would
/// pack it for each item. Alone, GEMM reads it in place.
bool readsLargeWeight(GenerateOp kernel) {
  // More than fills the first-level cache.
  constexpr int64_t mostElements = 1 << 14;
  DotOp dot = dotOf(kernel);
  Matrices matrices(kernel);
  std::optional<Dim> down = strideIn(simplify(dot.getRight().getAddress()),
                                     symbolOf(dot.getBody().getArguments().back()));
  return isa<mlir::BlockArgument>(storageOf(dot.getRight().getInput())) && down && *down == 1 &&
         product(matrices.batch.extents) == 1 &&
         (dot.getExtents().back() * matrices.columns).constant().value_or(0) > mostElements;
}

bool paysToJoin(GenerateOp kernel, const CostModel &cost) {
  DotOp dot = dotOf(kernel);
  if (dot && readsLargeWeight(kernel))
    return false;
  return !dot || cost.prefersGroup(Matrices(kernel).lines(), dot.getExtents().back(),
                                   shapeOf(kernel).back());
}

/// The kernels that lead up to one, from last to first.
class Chain {
public:
  /// `isWanted` is asked about a kernel and its reader.
  Chain(GenerateOp last, function_ref<bool(GenerateOp, mlir::Operation *)> isWanted) {
    add(last);
    for (size_t next = 0; next < kernels.size(); ++next)
      kernels[next]->walk([&](LoadOp load) {
        auto source = storageOf(load.getInput()).getDefiningOp<GenerateOp>();
        SmallVector<mlir::Operation *> reshapes;
        if (fits(source) && isWanted(source, kernels[next]) &&
            isReadByRows(source, source, reshapes)) {
          add(source);
          llvm::append_range(views, reshapes);
        }
      });
  }

  bool isAttention() const {
    auto ordered = llvm::map_to_vector(kernels, llvm::CastTo<GenerateOp>);
    llvm::sort(ordered, [](GenerateOp a, GenerateOp b) { return a->isBeforeInBlock(b); });
    return matchAttention(ordered).has_value();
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

  bool fits(GenerateOp source) const {
    return source && !kernels.contains(source) && kernels.size() < mostKernels &&
           source->getBlock() == kernels.front()->getBlock() && canJoin(source) &&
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
  for (mlir::Operation *op : llvm::reverse(ops)) {
    auto kernel = dyn_cast<GenerateOp>(op);
    if (moved.contains(op) || !canJoin(kernel))
      continue;
    // Attention pays at any size. It starts at the product before this one.
    Chain attention(kernel, [&](GenerateOp, mlir::Operation *reader) {
      return dotOf(kernel) && (reader == op || !dotOf(reader));
    });
    auto pays = [&](GenerateOp source, mlir::Operation *) {
      return paysToJoin(source, context.cost);
    };
    if (attention.isAttention())
      moved.insert_range(attention.wrap());
    else if (paysToJoin(kernel, context.cost))
      moved.insert_range(Chain(kernel, pays).wrap());
  }
}

} // namespace tenon
