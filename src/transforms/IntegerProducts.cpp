#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

/// With more, a sum of products of centred bytes could leave i32.
constexpr int64_t mostTerms = INT32_MAX / (UINT8_MAX * UINT8_MAX);

bool isWeight(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  if (has<traits::Literal>(op))
    return true;
  // Models from quantisation-aware training store floats, and quantise those.
  return (has<traits::View>(op) || isa_and_nonnull<QuantizeOp, DequantizeOp, MapOp>(op)) &&
         isWeight(op->getOperand(0));
}

/// Kernels read unsigned activations. Signed ones that only pass from layer to layer are stored
/// with 128 added, which spares a pass over them.
void makeUnsigned(Builder &builder, QuantizeOp op) {
  auto readsBytes = [](mlir::OpOperand &use) {
    auto reader = dyn_cast<DequantizeOp>(use.getOwner());
    return reader && use.getOperandNumber() == 0 && reader.getScale() && !reader.getBits() &&
           dtypeOf(reader.getZero()) == DType::I8;
  };
  if (dtypeOf(op) != DType::I8 || op.getBits() || isWeight(op) ||
      !llvm::all_of(op->getUses(), readsBytes))
    return;
  auto shifted = [](Quantization quantization) {
    quantization.zero = bitcast(quantization.zero, DType::U8) ^ 128;
    return quantization;
  };
  builder.moveBefore(op);
  Tensor codes = quantizeToBytes(tensorOf(op.getInput()), shifted(op.getQuantization()));
  for (mlir::Operation *user : llvm::to_vector(op->getUsers())) {
    auto reader = cast<DequantizeOp>(user);
    builder.moveBefore(reader);
    builder.replace(reader, dequantizeBytes(codes, shifted(reader.getQuantization())));
  }
}

void multiplyIntegers(Builder &builder, mlir::Operation *op) {
  ArrayRef<Dim> weights = shapeOf(op->getOperand(1));
  Dim terms = isa<MatmulOp>(op) ? weights.end()[-2] : product(weights.drop_back());
  if (!isWeight(op->getOperand(1)) || !proves(le(terms, mostTerms)))
    return;
  builder.moveBefore(op);
  std::optional<QuantizedBytes> left = quantizedOf(op->getOperand(0));
  std::optional<QuantizedBytes> right = left ? quantizedOf(op->getOperand(1)) : std::nullopt;
  if (!right || !left->isZeroByte() || !right->isZeroByte())
    return;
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

void makeIntegerProducts(mlir::func::FuncOp function) {
  Builder builder(function, evaluateOp);
  SmallVector<QuantizeOp> all;
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto quantization = dyn_cast<QuantizeOp>(op))
      all.push_back(quantization);
  for (QuantizeOp op : all)
    makeUnsigned(builder, op);
  for (mlir::Operation *op : tensorOpsOf(function))
    if (has<traits::Contraction>(op) && dtypeOf(op->getResult(0)) == DType::F32)
      multiplyIntegers(builder, op);
  removeDeadOps(function);
}

} // namespace tenon
