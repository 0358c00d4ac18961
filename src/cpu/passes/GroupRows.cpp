#include "core/builder/Builder.h"
#include "cpu/passes/Body.h"
#include "cpu/passes/Estimate.h"
#include "cpu/passes/Ownership.h"
#include "cpu/passes/Passes.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/SetVector.h"

namespace tenon::cpu {
namespace {

/// A group copies each right operand whole, which suits one with a side as short as a head.
constexpr int64_t largestHead = 256;
/// And one that is likely to stay in a cache, in elements.
constexpr double largestOperand = 1 << 20;
/// LLVM's time grows faster than a kernel does.
constexpr size_t mostKernels = 8;

/// A product of two computed tensors, or a kernel with reductions along its rows.
bool canJoin(GenerateOp kernel) {
  if (!kernel || shapeOf(kernel).empty())
    return false;
  if (DotOp dot = dotOf(kernel)) {
    // Alone, a product of few rows can be shared out by its columns.
    Dim depth = dot.getExtents().back();
    Dim columns = shapeOf(kernel).back();
    return dot.getMethod() == Method::Plain && estimate(Matrices(kernel).lines()) >= fewestRows &&
           (proves(le(depth, largestHead)) || proves(le(columns, largestHead))) &&
           estimateCount({depth, columns}) <= largestOperand;
  }
  bool reducesRows = false;
  for (auto [op, depth] : loopDepthsIn(kernel))
    if (hasLoop(op)) {
      // Any other loop runs once for many rows, or once for each element.
      if (depth + 1 != shapeOf(kernel).size())
        return false;
      reducesRows = true;
    }
  return reducesRows;
}

/// Whether each row of `reader` takes with `load` only from the same row of `source`.
bool readsOwnRow(GenerateOp reader, bool isLast, LoadOp load, GenerateOp source) {
  if (DotOp dot = dotOf(reader); dot && load == rightFactorOf(dot))
    return false;
  Matrices written(source);
  Matrices read(reader, /*followsLeft=*/isLast);
  Dim column = simplify(load.getAddress() - read.line() * written.columns);
  return proves(eq(read.lines(), written.lines())) && proves(ge(column, 0)) &&
         proves(lt(column, written.columns));
}

/// The kernels that lead up to one, from last to first.
class Chain {
public:
  explicit Chain(GenerateOp last) {
    add(last);
    for (size_t next = 0; next < kernels.size(); ++next)
      kernels[next]->walk([&](LoadOp load) {
        auto source = storageOf(load.getInput()).getDefiningOp<GenerateOp>();
        SmallVector<mlir::Operation *> reshapes;
        if (fits(source) && isReadByRows(source, source, reshapes)) {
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
      rows = product(Matrices(kernel).rows.extents);
  }

  bool fits(GenerateOp source) const {
    if (!source || kernels.contains(source) || kernels.size() == mostKernels ||
        source->getBlock() != kernels.front()->getBlock() || !canJoin(source))
      return false;
    Matrices matrices(source);
    Dim address = linearize(symbolsIn(source.getBody().getArguments()), shapeOf(source));
    return simplify(address - matrices.line() * matrices.columns - matrices.column) == 0 &&
           (!rows || !dotOf(source) || proves(eq(*rows, product(matrices.rows.extents))));
  }

  /// `value` is `source` under some shape.
  bool isReadByRows(mlir::Value value, GenerateOp source,
                    SmallVector<mlir::Operation *> &reshapes) const {
    return llvm::all_of(value.getUsers(), [&](mlir::Operation *user) {
      if (isa<ReshapeOp, RefineOp>(user) && user->getBlock() == source->getBlock())
        return isReadByRows(reshapes.emplace_back(user)->getResult(0), source, reshapes);
      auto load = dyn_cast<LoadOp>(user);
      return load && kernels.contains(kernelOf(load)) &&
             readsOwnRow(cast<GenerateOp>(kernelOf(load)), kernelOf(load) == kernels.front(), load,
                         source);
    });
  }

  llvm::SetVector<mlir::Operation *> kernels;
  SmallVector<mlir::Operation *> views;
  /// In each batch, which all its products must agree on.
  std::optional<Dim> rows;
};

} // namespace

void groupRows(mlir::func::FuncOp function) {
  Builder builder(function, nullptr);
  DenseSet<mlir::Operation *> moved;
  SmallVector<mlir::Operation *> ops = tensorOpsOf(function);
  for (mlir::Operation *op : llvm::reverse(ops))
    if (auto kernel = dyn_cast<GenerateOp>(op); !moved.contains(op) && canJoin(kernel))
      moved.insert_range(Chain(kernel).wrap());
}

} // namespace tenon::cpu
