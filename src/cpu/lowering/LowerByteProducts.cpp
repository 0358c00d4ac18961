/// The kernel multiplies u8 by i8. With zero points p and q, the sum of (a - p)(b - q) is that of
/// ab, less p times that of b, less q times that of a - p. All of it is exact, or wraps alike.

#include "core/builder/Builder.h"
#include "cpu/lowering/Convolutions.h"
#include "cpu/lowering/Packing.h"
#include "cpu/lowering/Passes.h"
#include "dim/Joined.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/Constants.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

namespace tenon::cpu {
namespace {

/// An i32 tensor as `bytes` less `zero`. That has the same rank, and 1 where it repeats.
struct Centred {
  Tensor bytes;
  Tensor zero;
  /// Whether `zero` is surely in the range of `bytes`. It can then stand in for padding.
  bool isZeroByte = true;

  /// The same values, with bytes of the other sign if need be.
  Centred as(DType dtype) const {
    if (bytes.dtype() == dtype)
      return *this;
    Tensor flipped = bitcast(bytes, DType::U8) ^ 128;
    return {bitcast(flipped, dtype), zero + (dtype == DType::U8 ? 128 : -128), isZeroByte};
  }
};

std::optional<Centred> centredOf(mlir::Value value) {
  std::optional<QuantizedBytes> found = quantizedOf(value);
  if (!found)
    return std::nullopt;
  return Centred{found->codes, convert(found->zero, DType::I32), found->isZeroByte()};
}

/// `x` as one constant, if it is made of constants. `precomputeConstants` would leave it to run
/// time, as it repeats its parts.
Tensor stored(Tensor x) {
  return isConstantTensor(valueOf(x)) ? constant(arrays::copy(evaluateWeight(valueOf(x)))) : x;
}

/// `multiply` gives the sums for any right operand of the shape of `right`, or with one column for
/// each of the `groups`. `depthAxes` are those of the right operand that it sums over.
Tensor correct(const Centred &left, const Centred &right, ArrayRef<int64_t> depthAxes,
               int64_t groups, function_ref<Tensor(Tensor)> multiply) {
  // This comes first, so that the main product is the kernel that takes the corrections.
  Tensor rows;
  if (right.zero.uniformValue() != 0.0) {
    Dims columns = right.bytes.shape();
    columns.back() = groups;
    Dim depth = product(
        llvm::map_to_vector(depthAxes, [&](int64_t axis) { return right.bytes.dim(axis); }));
    rows = multiply(stored(full(columns, 1, DType::I8))) -
           left.zero * convert(fromDim(depth), DType::I32);
  }
  Tensor sums = multiply(right.bytes);
  // A broadcast keeps a product in the kernel's epilogue. One of constants is precomputed instead.
  if (left.zero.uniformValue() != 0.0)
    sums = sums - (left.zero.uniformValue() ? left.zero : broadcastTo(left.zero, sums.shape())) *
                      reduce(Function::Add, convert(right.bytes, DType::I32), depthAxes);
  if (!rows)
    return sums;
  if (groups > 1) {
    Dims grouped = joined(rows.shape(), floorDiv(sums.dim(-1), groups));
    rows = reshape(broadcastTo(unsqueeze(rows, -1), grouped), sums.shape());
  }
  return sums - broadcastTo(right.zero, sums.shape()) * rows;
}

Tensor lower(MatmulOp op, const Centred &left, const Centred &right) {
  if (left.zero.dim(-1) != 1 || right.zero.dim(-2) != 1)
    return {};
  Dim depth = simplify(ceilDiv(left.bytes.dim(-1), bytesInWord) * bytesInWord);
  Dims low(left.bytes.rank(), 0);
  Dims high = low;
  high.back() = depth - left.bytes.dim(-1);
  Tensor rows = pad(left.bytes, low, high, scalar(0, DType::U8));
  return correct(left, right, right.bytes.rank() - 2, 1, [&](Tensor matrices) {
    PackedOperand packed(matrices);
    return generateUnchecked(joined(shapeOf(op).drop_back(), matrices.dim(-1)), [&](Index index) {
      auto leftAt = [&](Index k) { return rows.at(joined(index.drop_back(), k)); };
      return packed.dot(depth, leftAt, index.take_front(matrices.rank() - 2), index.back());
    });
  });
}

/// How many neighbouring groups fit one panel. It divides their number.
int64_t groupsInPanel(int64_t groups, int64_t filters) {
  int64_t count = std::max<int64_t>(panelWidth / (filters / groups), 1);
  while (groups % count != 0)
    --count;
  return count;
}

/// The weights for groups that are each `count` of the given ones. They are block diagonal: a
/// filter has its zero point for the channels of its neighbours.
Centred mergeGroups(const Centred &weights, int64_t groups, int64_t count) {
  Dims shape = weights.bytes.shape();
  Dim filters = shape.pop_back_val();
  Dim channels = shape.pop_back_val();
  Dims places = {groups / count, count, floorDiv(filters, groups)};
  Tensor place = reshape(broadcastTo(unsqueeze(iota(count), 1), places), filters);
  Tensor isOwn = equal(reshape(iota(count), {count, 1, 1}), place);
  Tensor blocks = where(isOwn, unsqueeze(weights.bytes, -3), convert(weights.zero, DType::I8));
  return {stored(reshape(blocks, joined(shape, {channels * count, filters}))), weights.zero};
}

Tensor lower(ConvolutionOp op, const Centred &left, Centred right) {
  if (!typeOf(op.getWeights()).getSizes() || right.bytes.count() == 0 || left.zero.count() != 1 ||
      !left.isZeroByte || right.zero.count() != right.zero.dim(-1))
    return {};
  int64_t groups = op.getGroups();
  if (kindOf(op, DType::U8) == ConvolutionKind::Depthwise) {
    if (!right.isZeroByte)
      return {};
    // This kernel multiplies 16 bits anyway.
    if (right.zero.uniformValue() != 0.0)
      right = {convert(convert(right.bytes, DType::I32) - right.zero, DType::I16),
               scalar(0, DType::I32)};
  } else if (int64_t count = groupsInPanel(groups, right.bytes.dim(-1).offset());
             count > 1 && right.isZeroByte) {
    // A panel takes as long however few of its columns are used.
    right = mergeGroups(right, groups, count);
    groups /= count;
    op = cast<ConvolutionOp>(Builder::current().ops().clone(*op));
    op.getWeightsMutable().assign(valueOf(convert(right.bytes, DType::I32)));
    op.setGroups(groups);
  }

  ConvolutionLowering lowering(op, left.bytes, convert(reshape(left.zero, {}), DType::U8));
  return correct(left, right, llvm::to_vector(llvm::seq(right.bytes.rank() - 1)), groups,
                 [&](Tensor weights) { return lowering.multiply(weights); });
}

} // namespace

void lowerByteProducts(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (!has<traits::Contraction>(op) || dtypeOf(op->getResult(0)) != DType::I32)
      continue;
    builder.moveBefore(op);
    std::optional<Centred> left = centredOf(op->getOperand(0));
    std::optional<Centred> right = centredOf(op->getOperand(1));
    if (!left || !right)
      continue;
    auto lowerAs = [&](auto typed) {
      return lower(typed, left->as(DType::U8), right->as(DType::I8));
    };
    if (Tensor result =
            isa<MatmulOp>(op) ? lowerAs(cast<MatmulOp>(op)) : lowerAs(cast<ConvolutionOp>(op)))
      builder.replace(op, result);
  }
  removeDeadOps(function);
}

} // namespace tenon::cpu
