#include "core/builder/Builder.h"
#include "dim/Joined.h"
#include "fusion/Attention.h"
#include "fusion/Body.h"
#include "fusion/Passes.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"

namespace tenon {

/// Gives whether `load` has been replaced.
static bool transposeBias(Builder &builder, LoadOp load, const Matrices &matrices) {
  Dims index(load.getIndex());
  Dim row = matrices.rows.indices.back();
  auto isOfRow = [&](Dim position) { return position.mentions(row); };
  int64_t axis = llvm::find(index, row) - index.begin();
  if (!storedConstantOf(load.getInput()) || llvm::count_if(index, isOfRow) != 1 ||
      axis + 1 >= std::ssize(index) || !index.back().mentions(matrices.column))
    return false;
  builder.moveBefore(kernelOf(load)->getParentOp());
  Tensor bias = moveAxis(tensorOf(load.getInput()), axis, -1);
  Dims shape = bias.shape(), low(shape.size(), 0), high = low;
  high.back() = mod(-shape.back(), panelWidth);
  shape.back() = ceilDiv(shape.back(), panelWidth);
  Tensor panels = moveAxis(
      reshape(pad(bias, low, high, scalar(0, bias.dtype())), joined(shape, Dim(panelWidth))), -2,
      -3);
  index.erase(index.begin() + axis);
  Dim key = index.pop_back_val();
  builder.moveBefore(load);
  builder.replace(load,
                  panels.at(joined(index, {floorDiv(row, panelWidth), key, mod(row, panelWidth)})));
  return true;
}

void transposeBiases(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  SmallVector<GenerateOp> kernels;
  function.walk([&](GroupOp group) {
    if (std::optional<Attention> found =
            matchAttention(llvm::to_vector(group.getOps<GenerateOp>())))
      kernels.push_back(found->scores);
  });
  bool hasChanged = false;
  for (GenerateOp scores : kernels)
    // With fewer queries, the lanes may run along the keys.
    if (Matrices matrices(scores); proves(ge(product(matrices.rows.extents), panelWidth)) &&
                                   product(matrices.rows.extents) == matrices.rows.extents.back())
      for (LoadOp load : llvm::to_vector(scores.getOps<LoadOp>()))
        hasChanged |= transposeBias(builder, load, matrices);
  if (hasChanged)
    precomputeConstants(function);
}

} // namespace tenon
