/// Reads a weight's codes, zero points and scales from its `tn.dequantize`, and applies to them the
/// views that lie between that op and the product.

#include "core/Quantization.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Elements.h"
#include "transforms/Constants.h"
#include "transforms/Quantized.h"
#include "transforms/Weights.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

namespace tenon {
namespace {

using arrays::Numbers;

/// The size of a block that spans its axis. Any other size divides it, so `gcd` needs no case.
constexpr int64_t wholeAxis = 0;

Sizes countBlocks(Numbers shape, Numbers blocks) {
  Sizes counts;
  for (auto [size, block] : llvm::zip_equal(shape, blocks))
    counts.push_back(block == wholeAxis ? 1 : llvm::divideCeilSigned(size, block));
  return counts;
}

/// Unsigned codes of any rank, with a u8 zero point and a scale for each block.
struct Blocked {
  Array codes;
  Array zeros;
  Array scales;
  Sizes blocks;
  int64_t bits;

  /// A view of this tensor that has `newCodes`, and whose `newBlocks` each lie inside an old one.
  /// `toSource` turns an index of the view into the old index.
  Blocked viewed(const Array &newCodes, const Sizes &newBlocks,
                 function_ref<void(Sizes &)> toSource) const {
    Sizes counts = countBlocks(newCodes.shape(), newBlocks);
    SmallVector<int64_t> strides = mlir::computeStrides(counts);
    Array sources = arrays::tabulate(DType::I64, counts, [&](int64_t position) {
      Sizes index(mlir::delinearize(position, strides));
      for (auto [first, block] : llvm::zip_equal(index, newBlocks))
        first *= block;
      toSource(index);
      int64_t source = 0;
      for (auto [first, block, count] : llvm::zip_equal(index, blocks, scales.shape()))
        source = source * count + (block == wholeAxis ? 0 : first / block);
      return source;
    });
    auto pick = [&](const Array &x) {
      return arrays::gather(arrays::reshape(x, x.count()), sources, 0);
    };
    return {newCodes, pick(zeros), pick(scales), newBlocks, bits};
  }

  /// The same tensor in blocks that divide its own.
  Blocked cut(const Sizes &smaller) const {
    return smaller == blocks ? *this : viewed(codes, smaller, [](Sizes &) {});
  }
};

/// Returns nothing unless the zero points are integers that a byte holds.
std::optional<Blocked> read(DequantizeOp op) {
  Quantization quantization = op.getQuantization();
  Array codes = evaluateWeight(op.getCodes());
  Array zeros = arrays::convert(evaluateWeight(op.getZero()), DType::F32);
  Array scales = evaluateWeight(op.getScale());
  if (codes.count() == 0)
    return std::nullopt;

  int mask = (1 << quantization.bits) - 1;
  int bias = isSigned(codes.dtype()) ? 1 << (quantization.bits - 1) : 0;
  bool areZerosBytes = true;
  zeros = arrays::mapElements<float>(zeros, DType::U8, [&](float zero) {
    bool isByte = zero == std::floor(zero) && zero >= -bias && zero <= UINT8_MAX - bias;
    areZerosBytes &= isByte;
    return static_cast<uint8_t>(isByte ? zero + bias : 0);
  });
  if (!areZerosBytes)
    return std::nullopt;
  codes = arrays::mapElements<uint8_t>(
      codes, DType::U8, [=](uint8_t code) { return static_cast<uint8_t>((code + bias) & mask); });

  Sizes blocks = quantization.blocks;
  blocks.resize(codes.rank(), 1);
  for (auto [block, scaleCount, zeroCount] : llvm::zip_equal(blocks, scales.shape(), zeros.shape()))
    if (scaleCount == 1 && zeroCount == 1)
      block = wholeAxis;
  Sizes counts = countBlocks(codes.shape(), blocks);
  return Blocked{codes, arrays::broadcast(zeros, counts), arrays::broadcast(scales, counts), blocks,
                 quantization.bits};
}

Blocked transposed(const Blocked &x, Numbers order) {
  return {arrays::transpose(x.codes, order), arrays::transpose(x.zeros, order),
          arrays::transpose(x.scales, order), Sizes(mlir::applyPermutation(x.blocks, order)),
          x.bits};
}

/// A reshape maps groups of axes to groups with as many elements. In each group, runs of elements
/// in row-major order share a block, and the new blocks are cut from those runs.
Blocked reshaped(const Blocked &x, const Array &codes) {
  Numbers from = x.codes.shape(), to = codes.shape();
  Sizes blocks(to.size());
  for (size_t fromEnd = from.size(), toEnd = to.size(); toEnd > 0;) {
    size_t fromStart = fromEnd, toStart = toEnd - 1;
    for (int64_t taken = 1, given = to[toStart]; taken != given;)
      taken < given ? taken *= from[--fromStart] : given *= to[--toStart];

    // Only on the group's first axis may the last block be a short one.
    int64_t run = 1;
    for (size_t axis : llvm::reverse(llvm::seq(fromStart, fromEnd))) {
      int64_t block = x.blocks[axis];
      run *= block != wholeAxis && axis == fromStart ? block : std::gcd(block, from[axis]);
      if (block != wholeAxis)
        break;
    }
    for (size_t axis : llvm::reverse(llvm::seq(toStart, toEnd))) {
      bool isWhole = run % to[axis] == 0;
      blocks[axis] = isWhole ? wholeAxis : axis == toStart ? run : std::gcd(run, to[axis]);
      run = isWhole ? run / to[axis] : 1;
    }
    fromEnd = fromStart;
    toEnd = toStart;
  }
  SmallVector<int64_t> oldStrides = mlir::computeStrides(from);
  SmallVector<int64_t> newStrides = mlir::computeStrides(to);
  return x.viewed(codes, blocks, [&](Sizes &index) {
    index = Sizes(mlir::delinearize(mlir::linearize(index, newStrides), oldStrides));
  });
}

Blocked sliced(const Blocked &x, const Array &codes, SliceOp op) {
  Sizes blocks = x.blocks;
  for (auto [block, size, start, step] :
       llvm::zip_equal(blocks, codes.shape(), op.getStarts(), op.getSteps())) {
    int64_t first = start.offset(), last = first + (size - 1) * step.offset();
    int64_t stride = std::abs(step.offset());
    if (block == wholeAxis || first / block == last / block)
      block = wholeAxis;
    else if (block % stride == 0)
      // Going backwards, a block starts with its last element.
      block = std::gcd(block / stride, first / stride + (last < first ? 1 : 0));
    else
      block = 1;
  }
  return x.viewed(codes, blocks, [&](Sizes &index) {
    for (auto [position, start, step] : llvm::zip_equal(index, op.getStarts(), op.getSteps()))
      position = start.offset() + position * step.offset();
  });
}

Blocked concatenated(ArrayRef<Blocked> parts, int64_t axis) {
  Sizes blocks(parts.front().blocks.size(), wholeAxis);
  int64_t start = 0, bits = 0;
  for (const Blocked &part : parts) {
    for (auto [common, own] : llvm::zip_equal(blocks, part.blocks))
      common = std::gcd(common, own);
    blocks[axis] = std::gcd(blocks[axis], start);
    start += part.codes.shape()[axis];
    bits = std::max(bits, part.bits);
  }
  auto alike = llvm::map_to_vector<2>(parts, [&](const Blocked &part) { return part.cut(blocks); });
  auto join = [&](Array Blocked::*field) {
    return arrays::concat(llvm::map_to_vector<2>(alike, std::mem_fn(field)), axis);
  };
  return {join(&Blocked::codes), join(&Blocked::zeros), join(&Blocked::scales), blocks, bits};
}

/// With `skipsRounding`, conversions to 16 bits on the way are left out.
std::optional<Blocked> blockedOf(mlir::Value value, bool skipsRounding) {
  mlir::Operation *op = value.getDefiningOp();
  if (auto whole = dyn_cast<PrecomputeOp>(op))
    return blockedOf(yieldedBy(whole.getBody())[0], skipsRounding);
  if (dtypeOf(value) != DType::F32 && !skipsRounding)
    return std::nullopt;
  if (auto dequantization = dyn_cast<DequantizeOp>(op))
    return read(dequantization);

  SmallVector<Blocked, 1> parts;
  for (mlir::Value operand : op->getOperands()) {
    std::optional<Blocked> part = blockedOf(operand, skipsRounding);
    if (!part)
      return std::nullopt;
    parts.push_back(*part);
  }
  const Blocked &x = parts.front();
  if (auto joint = dyn_cast<ConcatOp>(op))
    return concatenated(parts, joint.getAxis());
  if (auto transposition = dyn_cast<TransposeOp>(op))
    return transposed(x, transposition.getPermutation());
  if (!isa<ReshapeOp, SliceOp>(op))
    return x;
  Array codes = evaluateOp(op, x.codes);
  if (codes.count() == 0)
    return std::nullopt;
  return isa<SliceOp>(op) ? sliced(x, codes, cast<SliceOp>(op)) : reshaped(x, codes);
}

/// The codes less their zero points, if all of those are i8. The kernel then subtracts nothing.
std::optional<Array> centredCodesOf(const Blocked &matrix, int64_t groupSize) {
  int64_t columns = matrix.codes.shape()[1];
  Array centred = Array::zeros(DType::I8, matrix.codes.shape());
  for (int64_t row : llvm::seq(matrix.codes.shape()[0]))
    for (int64_t column = 0, group = row / groupSize; column < columns; ++column) {
      int step = matrix.codes.get<uint8_t>(row * columns + column) -
                 matrix.zeros.get<uint8_t>(group * columns + column);
      if (!llvm::isInt<8>(step))
        return std::nullopt;
      centred.set(row * columns + column, static_cast<int8_t>(step));
    }
  return centred;
}

} // namespace

std::optional<QuantizedMatrix> quantizedMatrixOf(mlir::Value weight) {
  if (!isConstantMatrix(weight) || !llvm::all_of(originsOf(weight), llvm::IsaPred<DequantizeOp>))
    return std::nullopt;
  // A product in 16 bits rounds its sums in the end, and need not round its weights.
  std::optional<Blocked> found = blockedOf(weight, isHalf(dtypeOf(weight)));
  if (!found)
    return std::nullopt;
  int64_t depth = found->codes.shape()[0];
  int64_t groupSize = found->blocks[0] == wholeAxis ? depth : std::min(found->blocks[0], depth);
  if (groupSize < smallestGroup)
    return std::nullopt;

  Blocked matrix = found->cut({found->blocks[0], 1});
  if (matrix.bits > 6)
    if (std::optional<Array> centred = centredCodesOf(matrix, groupSize))
      return QuantizedMatrix{*centred, std::nullopt, matrix.scales, groupSize, 8};
  return QuantizedMatrix{matrix.codes, matrix.zeros, matrix.scales, groupSize, matrix.bits};
}

} // namespace tenon
