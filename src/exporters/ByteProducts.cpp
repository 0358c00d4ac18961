/// With `a` and `b` in i8, the sum of `(a - p) * (b - q)` is that of `a * b`, less `q` times the
/// sum of `a`, less `p` times the sum of `b - q`.

#include "exporters/ByteProducts.h"

#include "core/Quantization.h"
#include "dim/Joined.h"
#include "exporters/View.h"
#include "exporters/patterns/Pools.h"
#include "exporters/whole/Rewriting.h"
#include "transforms/Quantized.h"

namespace tenon::exporters {
namespace {

struct Factor {
  /// In i8, since both factors must have one type.
  Tensor codes;
  /// In i32. Absent if it is 0.
  Tensor zero;
};

std::optional<Factor> factorOf(mlir::Value value) {
  std::optional<QuantizedBytes> bytes = quantizedOf(value);
  if (!bytes || bytes->scale || !fitsBytes(valueOf(bytes->zero), bytes->codes.dtype()))
    return std::nullopt;
  int shift = isSigned(bytes->codes.dtype()) ? 0 : 128;
  Factor factor{shift == 0 ? bytes->codes : bitcast(bytes->codes ^ shift, DType::I8)};
  if (std::optional<double> known = bytes->zero.uniformValue(); !known)
    factor.zero = convert(bytes->zero, DType::I32) - shift;
  else if (*known != shift)
    factor.zero = scalar(*known - shift, DType::I32);
  return factor;
}

Tensor wide(Tensor bytes) { return convert(bytes, DType::I32); }
Tensor centred(const Factor &x) { return x.zero ? wide(x.codes) - x.zero : wide(x.codes); }

Tensor multiply(const Factor &left, const Factor &right) {
  auto varies = [](Tensor zero, int64_t axis) {
    return zero && zero.rank() > 0 && zero.dim(axis) != 1;
  };
  if (varies(left.zero, -1) || varies(right.zero, -2))
    return {};
  Tensor sums = matmul(wide(left.codes), wide(right.codes));
  if (right.zero)
    sums = sums - right.zero * reduce(Function::Add, wide(left.codes), -1);
  return left.zero ? sums - left.zero * reduce(Function::Add, centred(right), -2) : sums;
}

Tensor convolve(ConvolutionOp op, const Factor &input, const Factor &weights) {
  if ((input.zero && input.zero.count() != 1) ||
      (weights.zero && weights.zero.rank() > 0 && weights.zero.count() != weights.zero.dim(-1)))
    return {};
  Dims filter = weights.codes.shape();
  std::optional<int64_t> filters = filter.back().constant();
  if (!filters)
    return {};
  Windows windows = windowsOf(op);
  Window window{windows.strides, windows.dilations, windows.low, {}};
  for (size_t axis : llvm::seq(windows.taps.size()))
    window.high.push_back(windows.high(axis, shapeOf(op.getInput())[axis + 1],
                                       shapeOf(op)[axis + 1], Builder::current().facts()));
  Tensor codes = input.codes;
  if (input.zero) {
    codes = pad(codes, joined(Dim(0), window.low, Dim(0)), joined(Dim(0), window.high, Dim(0)),
                convert(input.zero, DType::I8));
    window.low = window.high = Dims(windows.taps.size(), 0);
  }
  auto slide = [&](Tensor kernel) {
    Tensor sums = convolution(wide(codes), wide(kernel), window, op.getGroups());
    for (int64_t axis : llvm::seq<int64_t>(1, sums.rank() - 1))
      sums = slice(sums, axis, 0, shapeOf(op)[axis]);
    return sums;
  };

  Tensor sums = slide(weights.codes);
  if (weights.zero) {
    filter.back() = op.getGroups();
    Sizes blocks(filter.size(), 1);
    blocks.back() = *filters / op.getGroups();
    sums =
        sums - weights.zero * repeatBlocks(slide(full(filter, 1, DType::I8)), blocks, shapeOf(op));
  }
  if (!input.zero)
    return sums;
  return sums - input.zero * reduce(Function::Add, centred(weights), firstAxes(filter.size() - 1));
}

Tensor rebuild(mlir::Operation *op, bool keepsConstantZeros) {
  if (!has<traits::Contraction>(op) || dtypeOf(op->getResult(0)) != DType::I32 ||
      hasNoElements(shapeOf(op->getOperand(1))))
    return {};
  std::optional<Factor> left = factorOf(op->getOperand(0));
  std::optional<Factor> right = factorOf(op->getOperand(1));
  if (!left || !right)
    return {};
  auto isConstant = [](Tensor zero) { return !zero || zero.uniformValue(); };
  if (keepsConstantZeros && isConstant(left->zero) && isConstant(right->zero)) {
    mlir::Operation *same = Builder::current().insert(
        op->getName().getStringRef(), valuesOf({centred(*left), centred(*right)}),
        op->getResultTypes(), op->getAttrDictionary().getValue());
    return tensorOf(same->getResult(0));
  }
  return isa<MatmulOp>(op) ? multiply(*left, *right)
                           : convolve(cast<ConvolutionOp>(op), *left, *right);
}

} // namespace

Tensor asProductOfBytes(mlir::Operation *op) { return rebuild(op, false); }
Tensor asProductWithZeroPoints(mlir::Operation *op) { return rebuild(op, true); }

mlir::Value bytesBehind(mlir::Value value) {
  auto widening = value.getDefiningOp<MapOp>();
  bool isOfBytes = widening && widening.getFunction() == Function::Convert &&
                   dtypeOf(value) == DType::I32 && dtypeOf(widening.getOperand(0)) == DType::I8;
  return isOfBytes ? widening.getOperand(0) : mlir::Value();
}

} // namespace tenon::exporters
