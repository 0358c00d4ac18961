#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "core/ir/Parameters.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/Constants.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

namespace tenon {
namespace {

/// With more, a sum of products of centred bytes could leave i32.
constexpr int64_t mostTerms = INT32_MAX / (UINT8_MAX * UINT8_MAX);

/// Whether `op` rearranges its first operand, and adds at most zeros.
bool isViewOrZeroPad(mlir::Operation *op) {
  auto padding = dyn_cast_or_null<PadOp>(op);
  return padding ? tensorOf(padding.getValue()).uniformValue() == 0.0 : has<traits::View>(op);
}

/// The same as `op`, which is such an op, on `x`.
Tensor buildViewOrZeroPad(mlir::Operation *op, Tensor x) {
  auto padding = dyn_cast<PadOp>(op);
  if (!padding)
    return buildView(op, x);
  Dims high;
  for (auto [after, before, low] : llvm::zip_equal(shapeOf(padding), x.shape(), padding.getLow()))
    high.push_back(after - before - low);
  return pad(x, padding.getLow(), high, scalar(0, x.dtype()));
}

/// As `quantizedOf`, with a scale and a zero point for each element.
std::optional<QuantizedBytes> quantizedElementsOf(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (!isViewOrZeroPad(op)) {
    std::optional<QuantizedBytes> source = quantizedOf(value);
    if (!source)
      return std::nullopt;
    return QuantizedBytes{source->codes, broadcastTo(source->scale, shapeOf(value)),
                          broadcastTo(source->zero, shapeOf(value))};
  }
  std::optional<QuantizedBytes> inner = quantizedElementsOf(op->getOperand(0));
  if (!inner)
    return std::nullopt;
  return QuantizedBytes{buildViewOrZeroPad(op, inner->codes), buildViewOrZeroPad(op, inner->scale),
                        buildViewOrZeroPad(op, inner->zero)};
}

/// The first row of the weight `x`, if all its rows are equal.
Tensor commonRowOf(Tensor x) {
  Array values = arrays::copy(evaluateWeight(valueOf(x)));
  Sizes shape(values.rank(), 1);
  shape.back() = values.shape().back();
  Array row =
      arrays::copy(arrays::slice(values, Sizes(shape.size(), 0), Sizes(shape.size(), 1), shape));
  bool repeats =
      std::memcmp(values.data(), values.data() + row.bytes(), values.bytes() - row.bytes()) == 0;
  return repeats ? constant(row) : Tensor();
}

/// A transposed convolution cuts its weights into phases. Their values then tell whether each
/// column still has one scale and one zero point.
std::optional<QuantizedBytes> quantizedWeightOf(mlir::Value weight) {
  if (std::optional<QuantizedBytes> found = quantizedOf(weight))
    return found;
  std::optional<QuantizedBytes> elements = quantizedElementsOf(weight);
  if (!elements)
    return std::nullopt;
  QuantizedBytes columns{elements->codes, commonRowOf(elements->scale),
                         commonRowOf(elements->zero)};
  return columns.scale && columns.zero ? std::optional(columns) : std::nullopt;
}

/// A target reads activations of one dtype. Others that only pass from layer to layer are stored
/// 128 apart from their own codes, which spares a pass over them.
void storeAs(DType dtype, Builder &builder, QuantizeOp op) {
  auto readsBytes = [&](mlir::OpOperand &use) {
    auto reader = dyn_cast<DequantizeOp>(use.getOwner());
    return reader && use.getOperandNumber() == 0 && !reader.getBits() &&
           dtypeOf(reader.getZero()) == dtypeOf(op);
  };
  if (dtypeOf(op) == dtype || op.getBits() || isConstantTensor(op) ||
      !llvm::all_of(op->getUses(), readsBytes))
    return;
  auto shifted = [&](Quantization quantization) {
    quantization.zero = bitcast(bitcast(quantization.zero, DType::U8) ^ 128, dtype);
    return quantization;
  };
  builder.moveBefore(op);
  Tensor codes = quantizeToBytes(tensorOf(op.getInput()), shifted(op.getQuantization()));
  for (mlir::Operation *user : llvm::to_vector(op->getUsers())) {
    auto reader = cast<DequantizeOp>(user);
    builder.moveBefore(reader);
    Quantization quantization = shifted(reader.getQuantization());
    builder.replace(reader, quantization.scale ? dequantizeBytes(codes, quantization)
                                               : centredBytes(codes, quantization.zero));
  }
}

void multiplyIntegers(Builder &builder, mlir::Operation *op) {
  ArrayRef<Dim> weights = shapeOf(op->getOperand(1));
  Dim terms = isa<MatmulOp>(op) ? weights.end()[-2] : product(weights.drop_back());
  // Two activations are mostly attention, whose f32 kernel never stores the scores.
  auto decoded = lookThrough<traits::View>(op->getOperand(1)).getDefiningOp<DequantizeOp>();
  bool isExternal = decoded && isParameter(lookThrough<traits::View>(decoded.getCodes()));
  if (!(isExternal || isConstantTensor(op->getOperand(1))) || !proves(le(terms, mostTerms)))
    return;
  builder.moveBefore(op);
  std::optional<QuantizedBytes> left = quantizedOf(op->getOperand(0));
  auto weightOf = isExternal ? quantizedOf : quantizedWeightOf;
  std::optional<QuantizedBytes> right = left ? weightOf(op->getOperand(1)) : std::nullopt;
  if (!right)
    return;
  for (QuantizedBytes *operand : {&*left, &*right}) {
    if (!fitsBytes(valueOf(operand->zero), operand->codes.dtype()))
      return;
    operand->zero = convert(operand->zero, operand->codes.dtype());
  }
  // Each must be the same along the sum.
  auto suitsLeft = [&](Tensor x) { return (isa<MatmulOp>(op) ? x.dim(-1) : x.count()) == 1; };
  auto suitsRight = [](Tensor x) { return x.count() == x.dim(-1); };
  if (!suitsLeft(left->scale) || !suitsLeft(left->zero) || !suitsRight(right->scale) ||
      !suitsRight(right->zero))
    return;

  auto centred = [&](const QuantizedBytes &x, unsigned position) {
    return builder.refine(centredBytes(x.codes, x.zero), shapeOf(op->getOperand(position)));
  };
  mlir::Operation *sums = builder.insert(
      op->getName().getStringRef(), valuesOf({centred(*left, 0), centred(*right, 1)}),
      builder.type(shapeOf(op->getResult(0)), DType::I32), op->getAttrDictionary().getValue());
  Tensor result = convert(tensorOf(sums->getResult(0)), DType::F32);
  // Scales for each row and each column would make a whole matrix.
  builder.replace(op, left->scale.count() == 1 ? result * (left->scale * right->scale)
                                               : result * left->scale * right->scale);
}

} // namespace

void makeIntegerProducts(mlir::func::FuncOp function) { multiplyCodes(function, DType::U8); }

void multiplyCodes(mlir::func::FuncOp function, DType activations) {
  Builder builder(function, evaluateOp);
  SmallVector<QuantizeOp> all;
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto quantization = dyn_cast<QuantizeOp>(op))
      all.push_back(quantization);
  for (QuantizeOp op : all)
    storeAs(activations, builder, op);
  for (mlir::Operation *op : tensorOpsOf(function))
    if (has<traits::Contraction>(op) && dtypeOf(op->getResult(0)) == DType::F32)
      multiplyIntegers(builder, op);
  removeDeadOps(function);
}

} // namespace tenon
