/// Exporters unpack codes and repeat scales in many ways. So only the multiplication is looked for,
/// and the groups and zero points are read off the values of its operands.

#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/Weights.h"

#include <numeric>

namespace tenon {
namespace {

/// With smaller groups, the scales would take as much room as the codes.
constexpr int64_t smallestGroup = 8;
/// Unpacking takes a dozen ops.
constexpr int mostOps = 128;
/// Codes of one bit.
constexpr int64_t mostCodesInElement = 32;

/// The constants that a value is made of.
struct Sources {
  int ops = 0;
  int64_t integers = 0;

  /// Fails for a value that needs more than constants, or much more room than `limit` elements.
  bool add(mlir::Value value, int64_t limit) {
    mlir::Operation *op = value.getDefiningOp();
    std::optional<Sizes> sizes = op ? typeOf(value).getSizes() : std::nullopt;
    if (!sizes || ++ops > mostOps || countOf(*sizes) / 2 > limit)
      return false;
    if (auto whole = dyn_cast<PrecomputeOp>(op))
      return add(yieldedBy(whole.getBody())[0], limit);
    if (has<traits::Literal>(op)) {
      integers += isFloat(dtypeOf(value)) ? 0 : countOf(*sizes);
      return true;
    }
    bool isConstant = tokensIn(op->getOperands()).empty();
    mapDims(op, [&](Dim dim) {
      isConstant &= dim.constant().has_value();
      return dim;
    });
    // An op in a branch that never runs need not be valid.
    return isConstant && !has<traits::ControlFlow>(op->getParentOp()) &&
           (isa<MapOp, IotaOp>(op) || has<traits::MovesData>(op)) &&
           llvm::all_of(op->getOperands(), [&](mlir::Value x) { return add(x, limit); });
  }
};

struct Factors {
  Array steps;
  Array scales;
};

/// The products of a matrix in 16 bits are not rounded to those: its sums are, in the end.
std::optional<Factors> factorsOf(mlir::Value value, bool skipsRounding) {
  mlir::Operation *op = value.getDefiningOp();
  if (auto whole = dyn_cast<PrecomputeOp>(op))
    return factorsOf(yieldedBy(whole.getBody())[0], skipsRounding);
  if (!isFloat(dtypeOf(value)) || (dtypeOf(value) != DType::F32 && !skipsRounding))
    return std::nullopt;
  if (auto map = dyn_cast<MapOp>(op)) {
    if (map.getFunction() == Function::Convert)
      return factorsOf(map.getOperand(0), skipsRounding);
    if (map.getFunction() != Function::Mul)
      return std::nullopt;
    auto integersIn = [](mlir::Value factor) {
      Sources sources;
      sources.add(factor, INT64_MAX);
      return sources.integers;
    };
    unsigned steps = integersIn(map.getOperand(0)) >= integersIn(map.getOperand(1)) ? 0 : 1;
    return Factors{arrays::convert(evaluateWeight(map.getOperand(steps)), DType::F32),
                   arrays::convert(evaluateWeight(map.getOperand(1 - steps)), DType::F32)};
  }
  if (!isa<ReshapeOp, RefineOp, TransposeOp, SliceOp, ConcatOp>(op))
    return std::nullopt;
  SmallVector<Array> steps, scales;
  for (mlir::Value operand : op->getOperands()) {
    std::optional<Factors> part = factorsOf(operand, skipsRounding);
    if (!part)
      return std::nullopt;
    steps.push_back(part->steps);
    scales.push_back(part->scales);
  }
  return Factors{evaluateOp(op, steps), evaluateOp(op, scales)};
}

int64_t groupSizeOf(const Array &scales) {
  int64_t depth = scales.shape()[0];
  int64_t rowBytes = scales.bytes() / depth;
  int64_t size = 0;
  for (int64_t row : llvm::seq<int64_t>(1, depth))
    if (const char *own = scales.data() + row * rowBytes;
        std::memcmp(own, own - rowBytes, rowBytes) != 0)
      size = std::gcd(size, row);
  return size == 0 ? depth : size;
}

std::optional<QuantizedMatrix> encode(const Factors &factors) {
  int64_t depth = factors.steps.shape()[0];
  int64_t columns = factors.steps.shape()[1];
  int64_t groupSize = groupSizeOf(factors.scales);
  if (groupSize < smallestGroup)
    return std::nullopt;
  Sizes groupShape = {llvm::divideCeilSigned(depth, groupSize), columns};
  Array codes = Array::zeros(DType::U8, factors.steps.shape());
  Array zeros = Array::zeros(DType::U8, groupShape);
  int largestCode = 0;
  bool fitsSigned = true;
  std::vector<float> least(columns);
  for (int64_t first = 0; first < depth; first += groupSize) {
    auto rows = llvm::seq(first, std::min(first + groupSize, depth));
    llvm::fill(least, 0);
    for (int64_t row : rows)
      for (int64_t column : llvm::seq(columns))
        least[column] = std::min(least[column], factors.steps.get<float>(row * columns + column));
    for (int64_t column : llvm::seq(columns)) {
      if (least[column] < -UINT8_MAX)
        return std::nullopt;
      zeros.set(first / groupSize * columns + column, static_cast<uint8_t>(-least[column]));
    }
    for (int64_t row : rows)
      for (int64_t column : llvm::seq(columns)) {
        auto step = factors.steps.get<float>(row * columns + column);
        if (!(step - least[column] <= UINT8_MAX) || static_cast<float>(int(step)) != step)
          return std::nullopt;
        auto code = static_cast<uint8_t>(step - least[column]);
        codes.set(row * columns + column, code);
        largestCode = std::max<int>(largestCode, code);
        fitsSigned &= step >= INT8_MIN && step <= INT8_MAX;
      }
  }

  Array scales = arrays::copy(arrays::slice(factors.scales, {0, 0}, {groupSize, 1}, groupShape));
  bool fitsNibbles = largestCode < 16;
  if (fitsNibbles || !fitsSigned)
    return QuantizedMatrix{codes, zeros, scales, groupSize, fitsNibbles};
  for (int64_t index : llvm::seq(codes.count()))
    codes.set(index, static_cast<int8_t>(factors.steps.get<float>(index)));
  return QuantizedMatrix{codes.viewed(DType::I8, codes.shape()), {}, scales, groupSize, false};
}

} // namespace

std::optional<QuantizedMatrix> quantizedMatrixOf(mlir::Value weight) {
  std::optional<Sizes> sizes = typeOf(weight).getSizes();
  if (!sizes || sizes->size() != 2 || countOf(*sizes) == 0)
    return std::nullopt;
  Sources sources;
  if (!sources.add(weight, countOf(*sizes)) ||
      sources.integers < llvm::divideCeilSigned(countOf(*sizes), mostCodesInElement))
    return std::nullopt;
  std::optional<Factors> factors = factorsOf(weight, isHalf(dtypeOf(weight)));
  return factors ? encode(*factors) : std::nullopt;
}

} // namespace tenon
