#include "core/builder/Builder.h"
#include "cpu/lowering/Convolutions.h"
#include "cpu/lowering/Packing.h"
#include "cpu/lowering/Passes.h"
#include "dim/Joined.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SetVector.h"

namespace tenon::cpu {
namespace {

/// The only op that reads `op`, or reads a function of its elements alone, such as their codes.
mlir::Operation *onlyReaderOf(MatmulOp op) {
  llvm::SetVector<mlir::Value> functions;
  functions.insert(op);
  llvm::SetVector<mlir::Operation *> readers;
  for (size_t next = 0; next < functions.size(); ++next)
    for (mlir::Operation *user : functions[next].getUsers())
      if (isa<MapOp>(user) && llvm::all_of(cast<MapOp>(user).getInputs(), [&](mlir::Value x) {
            return functions.contains(x) || tensorOf(x).uniformValue();
          }))
        functions.insert(user->getResult(0));
      else
        readers.insert(user);
  readers.remove_if([&](mlir::Operation *reader) {
    return isa<MapOp>(reader) && functions.contains(reader->getResult(0));
  });
  return readers.size() == 1 ? readers.front() : nullptr;
}

/// The order of axes in which the only reader of `op` wants them, if that keeps the columns last.
/// A kernel writes its rows wherever they belong, which spares attention a copy.
Axes resultOrder(MatmulOp op) {
  Axes order = llvm::to_vector<4>(llvm::seq(op.getType().getRank()));
  auto reader = dyn_cast_or_null<TransposeOp>(onlyReaderOf(op));
  return reader && reader.getPermutation().back() == order.back() ? Axes(reader.getPermutation())
                                                                  : order;
}

/// Packs each weight once, for all the products and lookups that read it.
class Weights {
public:
  /// Returns nothing if the matrices `value` are no weight. See `Selection` for `parts`.
  std::optional<PackedOperand> pack(mlir::Value value, int64_t parts) {
    auto widening = value.getDefiningOp<MapOp>();
    if (widening && widening.getFunction() == Function::Convert && dtypeOf(value) == DType::F32 &&
        isHalf(dtypeOf(widening.getOperand(0))))
      value = widening.getOperand(0);
    std::optional<PackedOperand> &operand = packed[{value, parts}];
    if (operand || !value.getDefiningOp())
      return operand;
    Builder::current().moveBefore(value.getDefiningOp()->getNextNode());
    operand = PackedOperand::narrow(value, parts);
    if (!operand && isStoredWeight(value))
      operand.emplace(convert(tensorOf(value), DType::F32), parts);
    return operand;
  }

  std::optional<PackedOperand> find(mlir::Value value) const { return packed.lookup({value, 1}); }

private:
  DenseMap<std::pair<mlir::Value, int64_t>, std::optional<PackedOperand>> packed;
};

/// A weight is packed ahead of time. Any other right operand is read in place by the kernel.
Tensor lower(MatmulOp op, Weights &weights) {
  Tensor left = convert(tensorOf(op.getLeft()), DType::F32);
  mlir::Value matrices = op.getRight();
  auto repeated = matrices.getDefiningOp<BroadcastOp>();
  if (repeated && shapeOf(repeated.getInput()).take_back(2) == shapeOf(matrices).take_back(2))
    matrices = repeated.getInput();
  std::optional<Selection> selection = selectionOf(matrices);
  int64_t parts = selection ? selection->parts : 1;
  std::optional<PackedOperand> weight = weights.pack(wholeOf(matrices), parts);
  Builder::current().moveBefore(op);
  Tensor right = weight ? Tensor() : convert(tensorOf(matrices), DType::F32);

  Axes order = resultOrder(op);
  auto back = mlir::invertPermutationVector(order);
  Tensor result = generateUnchecked(mlir::applyPermutation(shapeOf(op), order), [&](Index stored) {
    auto index = mlir::applyPermutation(stored, back);
    Index rows = Index(index).drop_back();
    Dims batch =
        broadcastIndex(rows.drop_back(), shapeOf(op).drop_back(2), shapeOf(matrices).drop_back(2));
    auto leftAt = [&](Index k) { return left.at(joined(rows, k)); };
    if (weight)
      return weight->dot(left.dim(-1), leftAt, parts > 1 ? Dims{selection->position} : batch,
                         index.back());
    return dot({.layout = OperandLayout::Strided}, left.dim(-1), [&](Index k) -> Tensors {
      return {leftAt(k), right.at(joined(batch, {k[0], index.back()}))};
    });
  });
  return transpose(result, back);
}

/// A lookup of columns, as in a tied embedding. Each is written as a row, as its readers want it.
Tensor lower(GatherOp op, const PackedOperand &weight) {
  Dims shape = joined(shapeOf(op).drop_front(), {shapeOf(op).front()});
  Tensor rows = generateUnchecked(shape, [&](Index index) {
    Dim column = checkedIndex(tensorOf(op.getIndices()).at(index.drop_back()),
                              shapeOf(op.getInput()).back());
    return convert(weight.at(index.back(), column), dtypeOf(op));
  });
  return moveAxis(rows, -1, 0);
}

/// Returns nothing for a convolution that is better left to a loop nest.
Tensor lower(ConvolutionOp op) {
  if (kindOf(op, DType::F32) == ConvolutionKind::Loops)
    return {};
  return ConvolutionLowering(op, convert(tensorOf(op.getInput()), DType::F32),
                             scalar(0, DType::F32))
      .multiply(convert(tensorOf(op.getWeights()), DType::F32));
}

} // namespace

void lowerContractions(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  Weights weights;
  SmallVector<GatherOp> lookups;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (auto lookup = dyn_cast<GatherOp>(op);
        lookup && lookup.getAxis() == 1 && shapeOf(lookup.getInput()).size() == 2)
      lookups.push_back(lookup);
    if (!has<traits::Contraction>(op))
      continue;
    DType dtype = dtypeOf(op->getResult(0));
    if (accumulatorOf(dtype) != DType::F32)
      continue;
    builder.moveBefore(op);
    if (Tensor result =
            isa<MatmulOp>(op) ? lower(cast<MatmulOp>(op), weights) : lower(cast<ConvolutionOp>(op)))
      builder.replace(op, convert(result, dtype));
  }
  for (GatherOp lookup : lookups)
    if (std::optional<PackedOperand> weight = weights.find(lookup.getInput())) {
      builder.moveBefore(lookup);
      builder.replace(lookup, lower(lookup, *weight));
    }
  removeDeadOps(function);
}

} // namespace tenon::cpu
