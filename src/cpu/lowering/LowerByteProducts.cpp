/// The kernel multiplies u8 by i8. With zero points p and q, the sum of (a - p)(b - q) is that of
/// ab, less p times that of b, less q times that of a - p. All of it is exact, or wraps alike.

#include "core/builder/Builder.h"
#include "cpu/lowering/Convolutions.h"
#include "cpu/lowering/Packing.h"
#include "cpu/lowering/Passes.h"
#include "dim/Joined.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"
#include "transforms/Traversal.h"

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

/// `multiply` gives the sums for any right operand of the shape of `right`, or with one column.
/// `depthAxes` are those of the right operand that it sums over.
Tensor correct(const Centred &left, const Centred &right, ArrayRef<int64_t> depthAxes,
               function_ref<Tensor(Tensor)> multiply) {
  // This comes first, so that the main product is the kernel that takes the corrections.
  Tensor rows;
  if (right.zero.uniformValue() != 0.0) {
    Dims column = right.bytes.shape();
    column.back() = 1;
    Dim depth = product(
        llvm::map_to_vector(depthAxes, [&](int64_t axis) { return right.bytes.dim(axis); }));
    rows = multiply(full(column, 1, DType::I8)) - left.zero * convert(fromDim(depth), DType::I32);
  }
  Tensor sums = multiply(right.bytes);
  // A broadcast keeps a product in the kernel's epilogue. One of constants is precomputed instead.
  if (left.zero.uniformValue() != 0.0)
    sums = sums - (left.zero.uniformValue() ? left.zero : broadcastTo(left.zero, sums.shape())) *
                      reduce(Function::Add, convert(right.bytes, DType::I32), depthAxes);
  return rows ? sums - broadcastTo(right.zero, sums.shape()) * rows : sums;
}

Tensor lower(MatmulOp op, const Centred &left, const Centred &right) {
  if (left.zero.dim(-1) != 1 || right.zero.dim(-2) != 1)
    return {};
  Dim depth = simplify(ceilDiv(left.bytes.dim(-1), bytesInWord) * bytesInWord);
  Dims low(left.bytes.rank(), 0);
  Dims high = low;
  high.back() = depth - left.bytes.dim(-1);
  Tensor rows = pad(left.bytes, low, high, scalar(0, DType::U8));
  return correct(left, right, right.bytes.rank() - 2, [&](Tensor matrices) {
    PackedOperand packed(matrices);
    return generateUnchecked(joined(shapeOf(op).drop_back(), matrices.dim(-1)), [&](Index index) {
      auto leftAt = [&](Index k) { return rows.at(joined(index.drop_back(), k)); };
      return packed.dot(depth, leftAt, index.take_front(matrices.rank() - 2), index.back());
    });
  });
}

/// Where bytes have no kernel: a sum of so few products is exact in f32.
Tensor lowerToFloats(ConvolutionOp op, const Centred &left, const Centred &right) {
  constexpr int64_t mostTerms = (1 << 24) / (UINT8_MAX * UINT8_MAX);
  if (!left.isZeroByte || !right.isZeroByte ||
      !proves(le(product(shapeOf(op.getWeights()).drop_back()), mostTerms)))
    return {};
  Tensors operands = {convert(tensorOf(op.getInput()), DType::F32),
                      convert(tensorOf(op.getWeights()), DType::F32)};
  return convert(Builder::current().make<ConvolutionOp>(operands, shapeOf(op), DType::F32,
                                                        op->getAttrDictionary().getValue()),
                 DType::I32);
}

Tensor lower(ConvolutionOp op, const Centred &left, const Centred &right) {
  if (!typeOf(op.getWeights()).getSizes() || right.bytes.count() == 0 || left.zero.count() != 1 ||
      !left.isZeroByte || right.zero.count() != right.zero.dim(-1))
    return {};
  ConvolutionKind kind = kindOf(op, DType::U8);
  // The channels of a group must fill words, and each group would need its own sums of the input.
  if (op.getGroups() != 1 &&
      (right.zero.uniformValue() != 0.0 || kind == ConvolutionKind::Loops ||
       (kind == ConvolutionKind::Taps && mod(right.bytes.dim(-2), bytesInWord) != 0)))
    return lowerToFloats(op, left, right);

  ConvolutionLowering lowering(op, left.bytes, convert(reshape(left.zero, {}), DType::U8));
  return correct(left, right, llvm::to_vector(llvm::seq(right.bytes.rank() - 1)),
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
