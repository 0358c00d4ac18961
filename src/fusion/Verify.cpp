#include "fusion/Verify.h"

#include "core/builder/Builder.h"
#include "core/ir/Rules.h"
#include "fusion/Body.h"
#include "fusion/Bounds.h"
#include "fusion/Ownership.h"
#include "fusion/Rows.h"

namespace tenon {
namespace {

/// Whether the index of `load`, if there is one, ends in `expected` and starts with a batch that
/// does not depend on `inner`.
bool hasIndex(LoadOp load, ArrayRef<Dim> expected, ArrayRef<Dim> inner) {
  if (!load)
    return true;
  auto isSame = [](Dim a, Dim b) {
    return a == b || simplify(a) == simplify(b) || proves(eq(a, b));
  };
  auto isOuter = [&](Dim dim) {
    return llvm::none_of(inner, [&](Dim index) { return dim.mentions(index); });
  };
  return llvm::equal(load.getIndex().take_back(expected.size()), expected, isSame) &&
         llvm::all_of(load.getIndex().drop_back(expected.size()), isOuter);
}

bool hasPackedIndices(DotOp dot) {
  DotSpec spec = dot.getSpec();
  Dims inner = symbolsIn(dot.getBody().getArguments());
  Dim depth = linearize(inner, dot.getExtents());
  Dim column = inner.emplace_back(symbolOf(dot->getBlock()->getArguments().back()));
  Dims group = spec.groupIndex(depth, column);
  return hasIndex(dot.getRight(), spec.packedIndex(depth, column), inner) &&
         (!dot.getLastByte() ||
          hasIndex(dot.getLastByte(), spec.lastByteIndex(depth, column), inner)) &&
         hasIndex(dot.getScale(), group, inner) && hasIndex(dot.getZero(), group, inner);
}

bool isInRange(DotOp dot) {
  std::optional<Interval> range = dot.getSpec().range;
  if (!range)
    return true;
  Interval bounds = boundsOfBytes(dot.getRight().getInput());
  return range->contains(bounds.low) && range->contains(bounds.high);
}

mlir::LogicalResult verify(DotOp dot) {
  LoadOp left = dot.getLeft().load;
  bool isDepthwise = dot.getAlgorithm() == Algorithm::Depthwise;
  return need(
      dot,
      {{(!left || dot.isContiguous(left)) && (!isDepthwise || dot.isContiguous(dot.getRight())),
        "contiguous factors along the axis that it vectorises"},
       {dot.getLayout() != OperandLayout::Packed || hasPackedIndices(dot),
        "to read a packed operand at the index that its attributes give"},
       {isDepthwise || dot.getAlgorithm() == Algorithm::Gemm || winogradDilationsOf(dot),
        "constant weights, and strides of 1, for Winograd's algorithm"},
       {isInRange(dot), "a right operand that is known to be within `range`"}});
}

mlir::LogicalResult verify(GroupOp group) {
  auto kernels = llvm::to_vector(group.getOps<GenerateOp>());
  auto isAllowed = [](mlir::Operation &op) {
    auto kernel = dyn_cast<GenerateOp>(op);
    return kernel ? isRowwise(kernel) : has<traits::Aliases>(&op);
  };
  if (failed(
          need(group, {{!kernels.empty() && yieldedBy(group.getBody())[0] == kernels.back() &&
                            llvm::all_of(group.getBody().front().without_terminator(), isAllowed),
                        "kernels that work row by row, and to yield the last"}})))
    return mlir::failure();

  auto gemms = llvm::filter_to_vector(kernels, dotOf);
  auto hasSameRows = [&](GenerateOp gemm) {
    return proves(eq(rowsInBatchOf(gemm), rowsInBatchOf(gemms.front())));
  };
  mlir::WalkResult loads = group.walk([&](LoadOp load) {
    auto source = storageOf(load.getInput()).getDefiningOp<GenerateOp>();
    return mlir::WalkResult(
        mlir::success(!source || source->getParentOp() != group ||
                      readsOwnRow(load, source, kernelOf(load) == kernels.back())));
  });
  return need(group,
              {{llvm::all_of(gemms, hasSameRows), "products with the same rows in a batch"},
               {llvm::all_of(llvm::drop_end(kernels), writesRowsInOrder) && !loads.wasInterrupted(),
                "each row to read only the same row of the kernels before"}});
}

} // namespace

mlir::LogicalResult verifyKernels(mlir::func::FuncOp function) {
  SmallVector<DotOp> dots;
  SmallVector<GroupOp> groups;
  function.walk([&](DotOp dot) { dots.push_back(dot); });
  function.walk([&](GroupOp group) { groups.push_back(group); });
  if (dots.empty() && groups.empty())
    return mlir::success();
  Builder facts(function, nullptr);
  auto isValid = [](auto op) { return succeeded(verify(op)); };
  return mlir::success(llvm::all_of(dots, isValid) && llvm::all_of(groups, isValid));
}

} // namespace tenon
