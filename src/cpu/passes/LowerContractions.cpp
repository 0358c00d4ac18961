#include "core/builder/Builder.h"
#include "cpu/passes/ConvolutionLayouts.h"
#include "cpu/passes/Packing.h"
#include "cpu/passes/Passes.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::cpu {
namespace {

/// The order of axes in which the only reader of `op` wants them, if that keeps the columns last.
/// A kernel writes its rows wherever they belong, which spares attention a copy.
Axes resultOrder(MatmulOp op) {
  Axes order = llvm::to_vector<4>(llvm::seq(op.getType().getRank()));
  auto reader = op->hasOneUse() ? dyn_cast<TransposeOp>(*op->user_begin()) : TransposeOp();
  return reader && reader.getPermutation().back() == order.back() ? Axes(reader.getPermutation())
                                                                  : order;
}

/// Packs each weight once, for all the products and lookups that read it.
class Weights {
public:
  /// The f32 element of the matrices `value`, or null if they are no weight.
  using Reader = std::function<Tensor(Index batch, Dim depth, Dim column)>;

  const Reader &readerOf(mlir::Value value) {
    auto widening = value.getDefiningOp<MapOp>();
    if (widening && widening.getFunction() == Function::Convert && dtypeOf(value) == DType::F32 &&
        isHalf(dtypeOf(widening.getOperand(0))))
      value = widening.getOperand(0);
    Reader &reader = readers[value];
    if (!reader && value.getDefiningOp())
      reader = packed(value);
    return reader;
  }

  Reader find(mlir::Value value) const { return readers.lookup(value); }

private:
  static Reader packed(mlir::Value value) {
    Builder::current().moveBefore(value.getDefiningOp()->getNextNode());
    if (std::optional<PackedWeight> narrow = PackedWeight::narrow(value))
      return [weight = *narrow](Index, Dim depth, Dim column) { return weight.at(depth, column); };
    if (!isStoredWeight(value))
      return nullptr;
    return
        [panels = pack(convert(tensorOf(value), DType::F32))](Index batch, Dim depth, Dim column) {
          return loadPacked(panels, batch, depth, column);
        };
  }

  DenseMap<mlir::Value, Reader> readers;
};

/// A weight is packed ahead of time. Any other right operand is read in place by the kernel.
Tensor lower(MatmulOp op, Weights &weights) {
  Tensor left = convert(tensorOf(op.getLeft()), DType::F32);
  mlir::Value matrices = op.getRight();
  auto repeated = matrices.getDefiningOp<BroadcastOp>();
  if (repeated && shapeOf(repeated.getInput()).take_back(2) == shapeOf(matrices).take_back(2))
    matrices = repeated.getInput();
  const Weights::Reader &weight = weights.readerOf(matrices);
  Builder::current().moveBefore(op);
  Tensor right = weight ? Tensor() : convert(tensorOf(matrices), DType::F32);

  Axes order = resultOrder(op);
  auto back = mlir::invertPermutationVector(order);
  Tensor result = generateUnchecked(mlir::applyPermutation(shapeOf(op), order), [&](Index stored) {
    auto index = mlir::applyPermutation(stored, back);
    Index rows = Index(index).drop_back();
    Dims batch =
        broadcastIndex(rows.drop_back(), shapeOf(op).drop_back(2), shapeOf(matrices).drop_back(2));
    return dot(weight ? Method::Packed : Method::Plain, left.dim(-1), [&](Index k) -> Tensors {
      return {left.at(joined(rows, k)), weight ? weight(batch, k[0], index.back())
                                               : right.at(joined(batch, {k[0], index.back()}))};
    });
  });
  return transpose(result, back);
}

/// A lookup of columns, as in a tied embedding.
Tensor lower(GatherOp op, const Weights::Reader &weight) {
  return generateUnchecked(shapeOf(op), [&](Index index) {
    Dim column = checkedIndex(tensorOf(op.getIndices()).at(index.drop_front()),
                              shapeOf(op.getInput()).back());
    return convert(weight({}, index.front(), column), dtypeOf(op));
  });
}

Tensor lowerWithMergedTaps(ConvolutionOp op, Tensor input, Tensor weights) {
  MergedTaps runs(op, input, scalar(0, DType::F32));
  Tensor panels = pack(runs.matrixOf(weights));
  return generateUnchecked(shapeOf(op), [&](Index index) {
    return dot(Method::Packed, runs.extents(), [&](Index k) -> Tensors {
      return {runs.at(index, k),
              loadPacked(panels, {}, linearize(k, runs.extents()), index.back())};
    });
  });
}

Tensor lowerDepthwise(ConvolutionOp op, Tensor input, Tensor weights) {
  Dims extents = weights.shape();
  extents.truncate(op.getStrides().size());
  Tensor filters = reshape(weights, joined(extents, weights.dim(-1)));
  return generateUnchecked(shapeOf(op), [&](Index index) {
    return dot(Method::Lanewise, extents, [&](Index k) -> Tensors {
      return {op.buildInput(input, index, k, index.back()), filters.at(joined(k, index.back()))};
    });
  });
}

/// Returns nothing for a convolution that is better left to a loop nest.
Tensor lower(ConvolutionOp op) {
  Layout layout = layoutOf(op, DType::F32);
  if (layout == Layout::Loops)
    return {};
  Tensor input = convert(tensorOf(op.getInput()), DType::F32);
  Tensor weights = convert(tensorOf(op.getWeights()), DType::F32);
  if (layout == Layout::Depthwise)
    return lowerDepthwise(op, input, weights);
  if (layout == Layout::MergedTaps)
    return lowerWithMergedTaps(op, input, weights);

  int64_t groups = op.getGroups();
  Dims extents = weights.shape();
  Dim filters = floorDiv(extents.pop_back_val(), groups);
  Dim channels = extents.back();
  Tensor panels = pack(moveAxis(reshape(weights, {product(extents), groups, filters}), 1, 0));
  Dims shape = joined(shapeOf(op).drop_back(), {groups, filters});
  if (groups == 1)
    shape.erase(shape.end() - 2);
  Tensor result = generateUnchecked(shape, [&](Index index) {
    Dim group = groups == 1 ? 0 : index[index.size() - 2];
    return dot(Method::Packed, extents, [&](Index k) -> Tensors {
      return {op.buildInput(input, index, k.drop_back(), group * channels + k.back()),
              loadPacked(panels, group, linearize(k, extents), index.back())};
    });
  });
  return reshape(result, shapeOf(op));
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
    if (!isa<MatmulOp, ConvolutionOp>(op))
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
    if (Weights::Reader weight = weights.find(lookup.getInput())) {
      builder.moveBefore(lookup);
      builder.replace(lookup, lower(lookup, weight));
    }
  removeDeadOps(function);
}

} // namespace tenon::cpu
