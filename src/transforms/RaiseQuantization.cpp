/// Exporters unpack codes and repeat scales in many ways. So only the multiplication is looked for,
/// and the groups and zero points are read off the values of its operands. No other pass does that.

#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/Constants.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

#include "llvm/ADT/SetVector.h"

#include <numeric>

namespace tenon {
namespace {

bool isMap(mlir::Operation *op, Function function) {
  auto map = dyn_cast_or_null<MapOp>(op);
  return map && map.getFunction() == function;
}

//===--- Float weights that are integers times scales -----------------------------------------===//

/// Codes of one bit.
constexpr int64_t mostCodesInElement = 32;

/// How many integers the constants behind `value` hold.
int64_t integersIn(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (has<traits::Literal>(op))
    return isFloat(dtypeOf(value)) ? 0 : product(shapeOf(value)).offset();
  return llvm::sum_of(llvm::map_range(op->getOperands(), integersIn), int64_t{0});
}

/// Whether `op` says that its codes have more than 4 bits, and they need no more. Formats without
/// 4-bit types store them so.
bool wastesBits(DequantizeOp op) {
  if (op.getQuantization().bits <= 4)
    return false;
  Array codes = evaluateWeight(op.getCodes());
  int64_t least = INT64_MAX, greatest = INT64_MIN;
  return llvm::all_of(llvm::seq(codes.count()), [&](int64_t index) {
    least = std::min(least, codes.integer(index));
    greatest = std::max(greatest, codes.integer(index));
    return greatest - least < 16;
  });
}

/// Such a weight has its scales after the product, or none.
bool convertsBytes(mlir::Operation *op) {
  return isMap(op, Function::Convert) && isByte(dtypeOf(op->getOperand(0)));
}

bool isWorthRaising(mlir::Value weight) {
  bool gains = false;
  for (mlir::Operation *op : originsOf(weight)) {
    auto dequantization = dyn_cast<DequantizeOp>(op);
    if (!dequantization && !isMap(op, Function::Mul) && !convertsBytes(op))
      return false;
    gains = gains || !dequantization || wastesBits(dequantization);
  }
  return gains && integersIn(weight) * mostCodesInElement >= product(shapeOf(weight)).offset();
}

/// A tensor as `steps * scales`, rounded to `dtype`. Both are f32, and have its shape.
struct Factors {
  Tensor steps;
  Tensor scales;
  DType dtype;
};

std::optional<Factors> factorsOf(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  DType dtype = dtypeOf(value);
  if (accumulatorOf(dtype) != DType::F32)
    return std::nullopt;
  if (auto dequantization = dyn_cast<DequantizeOp>(op)) {
    Quantization unscaled = dequantization.getQuantization();
    Tensor scales = std::exchange(unscaled.scale, scalar(1, DType::F32));
    return Factors{
        dequantizeBytes(tensorOf(dequantization.getCodes()), unscaled),
        broadcastTo(repeatBlocks(scales, unscaled.blocks, shapeOf(value)), shapeOf(value)), dtype};
  }
  if (isMap(op, Function::Mul)) {
    unsigned steps = integersIn(op->getOperand(0)) >= integersIn(op->getOperand(1)) ? 0 : 1;
    return Factors{convert(tensorOf(op->getOperand(steps)), DType::F32),
                   convert(tensorOf(op->getOperand(1 - steps)), DType::F32), dtype};
  }
  if (convertsBytes(op))
    return Factors{convert(tensorOf(op->getOperand(0)), DType::F32),
                   full(shapeOf(value), 1, DType::F32), dtype};
  if (!preservesQuantization(op))
    return std::nullopt;

  Tensors steps, scales;
  SmallVector<DType> dtypes;
  for (mlir::Value operand : op->getOperands()) {
    std::optional<Factors> part = factorsOf(operand);
    if (!part)
      return std::nullopt;
    steps.push_back(part->steps);
    scales.push_back(part->scales);
    dtypes.push_back(isHalf(part->dtype) ? part->dtype : dtype);
  }
  // All the elements must be rounded to one type.
  if (!llvm::all_equal(dtypes) || (isHalf(dtype) && dtype != dtypes[0]))
    return std::nullopt;
  if (auto joint = dyn_cast<ConcatOp>(op))
    return Factors{concat(steps, joint.getAxis()), concat(scales, joint.getAxis()), dtypes[0]};
  if (has<traits::View>(op))
    return Factors{buildView(op, steps[0]), buildView(op, scales[0]), dtypes[0]};
  return Factors{steps[0], scales[0], dtypes[0]};
}

/// The largest number of rows at whose multiples alone the scales change.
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

struct ZeroPoints {
  Array values;
  int64_t bits;
};

/// For each group, the least zero point that makes its `steps` unsigned. Returns nothing unless
/// they are then bytes.
std::optional<ZeroPoints> zeroPointsOf(const Array &steps, int64_t groupSize) {
  int64_t depth = steps.shape()[0];
  int64_t columns = steps.shape()[1];
  Array zeros = Array::zeros(DType::U8, {llvm::divideCeilSigned(depth, groupSize), columns});
  int largestCode = 0;
  for (int64_t first = 0; first < depth; first += groupSize) {
    std::vector<int> least(columns), greatest(columns, INT_MIN);
    for (int64_t row : llvm::seq(first, std::min(first + groupSize, depth)))
      for (int64_t column : llvm::seq(columns)) {
        auto step = steps.get<float>(row * columns + column);
        if (!(std::abs(step) <= UINT8_MAX) || static_cast<float>(int(step)) != step)
          return std::nullopt;
        least[column] = std::min(least[column], int(step));
        greatest[column] = std::max(greatest[column], int(step));
      }
    for (int64_t column : llvm::seq(columns)) {
      zeros.set(first / groupSize * columns + column, static_cast<uint8_t>(-least[column]));
      largestCode = std::max(largestCode, greatest[column] - least[column]);
    }
  }
  if (largestCode > UINT8_MAX)
    return std::nullopt;
  return ZeroPoints{zeros, largestCode < 16 ? 4 : 8};
}

Tensor raiseWeight(mlir::Value weight) {
  std::optional<Factors> factors = factorsOf(weight);
  if (!factors)
    return {};
  Array scales = evaluateWeight(valueOf(factors->scales));
  Sizes blocks = {groupSizeOf(scales), 1};
  if (blocks[0] < smallestGroup)
    return {};
  Sizes groups = {llvm::divideCeilSigned(scales.shape()[0], blocks[0]), scales.shape()[1]};
  scales = arrays::copy(arrays::slice(scales, {0, 0}, blocks, groups));
  std::optional<ZeroPoints> zeros =
      zeroPointsOf(evaluateWeight(valueOf(factors->steps)), blocks[0]);
  if (!zeros)
    return {};

  // The codes stay an expression, so that those of all the weights are not in memory at once.
  Tensor zero = constant(zeros->values);
  Tensor codes = convert(
      factors->steps + repeatBlocks(convert(zero, DType::F32), blocks, shapeOf(weight)), DType::U8);
  Tensor values = dequantizeBytes(codes, {constant(scales), zero, blocks, zeros->bits});
  return convert(convert(values, factors->dtype), dtypeOf(weight));
}

//===--- Operands of i32 products that are bytes less a zero point ----------------------------===//

Tensor centred(Tensor codes, Tensor zero) {
  return centredBytes(codes, fitsBytes(valueOf(zero), codes.dtype()) ? convert(zero, codes.dtype())
                                                                     : zero);
}

/// `values` as i8 with one zero point, or with one for each of its `columns`.
Tensor raiseConstant(const Array &values, int64_t columns) {
  Array codes = Array::zeros(DType::I8, values.shape());
  Array zeros = Array::zeros(DType::I32, columns);
  for (int64_t column : llvm::seq(columns)) {
    int64_t least = INT32_MAX;
    int64_t greatest = INT32_MIN;
    for (int64_t index = column; index < values.count(); index += columns) {
      least = std::min(least, values.integer(index));
      greatest = std::max(greatest, values.integer(index));
    }
    if (greatest - least > UINT8_MAX)
      return {};
    int64_t zero = std::clamp<int64_t>(0, INT8_MIN - least, INT8_MAX - greatest);
    zeros.setInteger(column, zero);
    for (int64_t index = column; index < values.count(); index += columns)
      codes.setInteger(index, values.integer(index) + zero);
  }
  return centred(constant(codes), constant(zeros));
}

Tensor raiseIntegers(mlir::Value value) {
  if (std::optional<Array> values = constantOf(value);
      values && values->rank() > 0 && values->count() > 0) {
    Tensor whole = raiseConstant(*values, 1);
    return whole ? whole : raiseConstant(*values, values->shape().back());
  }
  mlir::Operation *op = value.getDefiningOp();
  if (convertsBytes(op))
    return centred(tensorOf(op->getOperand(0)), scalar(0, DType::I32));
  Tensor inner = has<traits::View>(op) || isMap(op, Function::Sub)
                     ? raiseIntegers(op->getOperand(0))
                     : Tensor();
  if (!inner || has<traits::View>(op))
    return inner ? buildView(op, inner) : inner;

  std::optional<QuantizedBytes> bytes = quantizedOf(valueOf(inner));
  if (!bytes)
    return {};
  auto repeated = op->getOperand(1).getDefiningOp<BroadcastOp>();
  Tensor zero = tensorOf(repeated ? repeated.getInput() : op->getOperand(1));
  if (bytes->zero.uniformValue() != 0.0)
    zero = zero + convert(bytes->zero, DType::I32);
  return centred(bytes->codes, zero);
}

void raiseOperands(Builder &builder, mlir::Operation *op) {
  builder.moveBefore(op);
  for (mlir::OpOperand &operand : op->getOpOperands().take_front(2))
    if (Tensor raised = raiseIntegers(operand.get()))
      operand.set(valueOf(builder.refine(raised, shapeOf(operand.get()))));
}

} // namespace

void raiseQuantization(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  llvm::SetVector<mlir::Value> weights;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (mlir::Value weight = constantMatrixOf(op))
      weights.insert(weight);
    else if (has<traits::Contraction>(op) && dtypeOf(op->getResult(0)) == DType::I32)
      raiseOperands(builder, op);
  }
  for (mlir::Value weight : weights) {
    builder.moveBefore(weight.getDefiningOp());
    if (Tensor raised = isWorthRaising(weight) ? raiseWeight(weight) : Tensor())
      weight.replaceAllUsesWith(valueOf(raised));
  }
  removeDeadOps(function);
}

} // namespace tenon
