/// Chooses the bits of each weight from its place in the graph. The figures in comments are the KL
/// divergence that a megabyte of SmolLM2's weights causes at 4 bits.

#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/PassContext.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"
#include "transforms/WeightRounding.h"
#include "transforms/Weights.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace tenon {
namespace {

/// A smaller weight takes no time to read, and is often one that a model is sensitive to.
constexpr int64_t smallestQuantized = 1 << 12;
/// Errors add up over the layers, and a small model has little redundancy to absorb them. So one
/// with fewer weights than this, in many matrices, gets another bit.
constexpr int64_t smallestRobustModel = 1 << 29;
constexpr size_t manyMatrices = 16;
/// Codes of 5 and 6 bits are packed so many at a time.
constexpr int64_t wideCodesInStep = SubByteCodes{5}.step();

bool hasWeight(mlir::Operation *op) {
  auto product = dyn_cast<MatmulOp>(op);
  return product && isStoredWeight(wholeOf(product.getRight()));
}

/// Adds the ops that lead to `value`, back to the nearest products, and at most `limit` of them.
void traceBack(mlir::Value value, llvm::SetVector<mlir::Operation *> &ops, size_t limit) {
  size_t next = ops.size();
  auto add = [&](mlir::Value x) {
    if (x.getDefiningOp() && isa<TensorType>(x.getType()))
      ops.insert(x.getDefiningOp());
  };
  for (add(value); next < std::min(ops.size(), limit); ++next) {
    mlir::Operation *op = ops[next];
    if (isa<MatmulOp>(op))
      continue;
    llvm::for_each(op->getOperands(), add);
    mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                      [&](mlir::OpOperand *use) { add(use->get()); });
  }
}

/// Whether `product` multiplies an activation function of other layers, with no norm in between.
/// Such inputs have large outliers.
bool endsFeedForward(MatmulOp product) {
  constexpr size_t longestActivation = 64;
  llvm::SetVector<mlir::Operation *> ops;
  traceBack(product.getLeft(), ops, longestActivation);
  return llvm::any_of(ops, hasWeight) && llvm::none_of(ops, llvm::IsaPred<ReduceOp>);
}

struct Plan {
  SmallVector<MatmulOp, 1> products;
  /// It gives keys or values (0.008), or ends a feed-forward block (0.007). Others cause 0.003.
  bool isSensitive = false;
};

llvm::MapVector<mlir::Value, Plan> plansOf(mlir::func::FuncOp function) {
  SmallVector<MatmulOp> products;
  llvm::SetVector<mlir::Operation *> feedAttention;
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto product = dyn_cast<MatmulOp>(op); hasWeight(op))
      products.push_back(product);
    else if (product)
      traceBack(product.getRight(), feedAttention, SIZE_MAX);

  llvm::MapVector<mlir::Value, Plan> plans;
  for (MatmulOp op : products) {
    mlir::Value weight = wholeOf(op.getRight());
    if (accumulatorOf(dtypeOf(weight)) != DType::F32 || shapeOf(weight).size() != 2 ||
        shapeOf(weight)[0].offset() < wideCodesInStep ||
        product(shapeOf(weight)).offset() <= smallestQuantized)
      continue;
    plans[weight].products.push_back(op);
    plans[weight].isSensitive |= feedAttention.contains(op) || endsFeedForward(op);
  }
  return plans;
}

/// Errors in an embedding reach every layer, and those in the product with the vocabulary go
/// straight into the logits (0.009).
bool isVocabulary(mlir::Value weight, const Plan &plan) {
  constexpr int64_t fewestTokens = 1 << 12;
  constexpr int longestEnding = 4;
  auto isReturned = [](auto &self, mlir::Operation *op, int steps) -> bool {
    return llvm::any_of(op->getUsers(), [&](mlir::Operation *user) {
      bool keepsLogits = isa<MapOp>(user) || has<traits::View>(user);
      return user->hasTrait<mlir::OpTrait::IsTerminator>() ||
             (steps > 0 && keepsLogits && self(self, user, steps - 1));
    });
  };
  ArrayRef<Dim> shape = shapeOf(plan.products.back()->getOperand(1));
  return llvm::any_of(weight.getUsers(), llvm::IsaPred<GatherOp>) ||
         (shape[1].offset() > std::max(shape[0].offset(), fewestTokens) &&
          isReturned(isReturned, plan.products.back(), longestEnding));
}

/// Whether only the products of `plan` read `weight`, so that they can make up for any factors.
bool isOnlyMultiplied(mlir::Value weight, const Plan &plan) {
  return llvm::all_of(weight.getUses(), [&](mlir::OpOperand &use) {
    mlir::Operation *user = use.getOwner();
    return isa<SliceOp>(user) ? isOnlyMultiplied(user->getResult(0), plan)
                              : use.getOperandNumber() == 1 &&
                                    llvm::is_contained(plan.products, dyn_cast<MatmulOp>(user));
  });
}

} // namespace

void quantizeWeights(mlir::func::FuncOp function, const PassContext &context) {
  if (context.options.weightBits == WeightBits::All)
    return;
  llvm::MapVector<mlir::Value, Plan> plans = plansOf(function);
  int64_t total = 0;
  for (mlir::Value weight : llvm::make_first_range(plans))
    total += product(shapeOf(weight)).offset();
  bool isFragile = total < smallestRobustModel && plans.size() >= manyMatrices;
  auto bitsOf = [&](mlir::Value weight, const Plan &plan) -> int64_t {
    if (context.options.weightBits == WeightBits::Eight)
      return 8;
    if (shapeOf(weight)[0].offset() % wideCodesInStep != 0)
      return isVocabulary(weight, plan) ? 8 : 4;
    return isVocabulary(weight, plan) ? 6 : 4 + int{isFragile} + int{plan.isSensitive};
  };

  Builder builder(function, evaluateOp);
  for (auto [position, entry] : llvm::enumerate(plans)) {
    auto &[weight, plan] = entry;
    context.reporter.progress("quantising weights", static_cast<int64_t>(position),
                              std::ssize(plans));
    int64_t bits = bitsOf(weight, plan);
    if (std::optional<QuantizedMatrix> given = quantizedMatrixOf(weight);
        given && given->bits <= bits)
      continue;
    Array values = arrays::convert(evaluateWeight(weight), DType::F32);
    // The factors cost the other weights as much time, and gain them little.
    std::optional<Array> factors;
    if (bits < 8 && plan.isSensitive && dtypeOf(weight) == DType::F32 &&
        isOnlyMultiplied(weight, plan))
      factors = balancingFactorsOf(values);
    // Outside any branch, so that it is defined for every user.
    builder.moveBefore(&function.front().front());
    Tensor rounded = roundWeight(values, bits, factors);
    if (!rounded)
      continue;
    weight.replaceAllUsesWith(valueOf(convert(rounded, dtypeOf(weight))));
    if (factors)
      for (MatmulOp op : plan.products) {
        builder.moveBefore(op);
        Tensor scaled = tensorOf(op.getLeft()) * constant(*factors);
        op.setOperand(0, valueOf(builder.refine(scaled, shapeOf(op.getLeft()))));
      }
  }
  removeDeadOps(function);
}

} // namespace tenon
