/// Gives each scalar between the two products its role in a softmax. So it does not matter how the
/// exporter spelt that, or where fusion cut it into kernels.

#include "fusion/Attention.h"

#include "core/builder/Builder.h"
#include "fusion/Body.h"
#include "fusion/Ownership.h"

namespace tenon {
namespace {

enum class Role : uint8_t {
  None,
  // Constants.
  Zero,
  One,
  MinusInfinity,
  // One for each row.
  Largest,
  Total,
  InverseTotal,
  IsEmpty,
  IsNotEmpty,
  // One for each key.
  Score,
  Shifted,
  Power,
  Weight,
  IsNumber,
  IsNaN,
  IsMasked,
  IsNotMasked,
};
using enum Role;

bool isPerKey(Role role) { return role >= Score; }

struct Rule {
  Function function;
  /// For a loop, these are its initial value and its term.
  Role first, second;
  Role result;
};

constexpr Rule mapRules[] = {
    {Function::Sub, Score, Largest, Shifted},
    {Function::Exp, Shifted, None, Power},
    {Function::Div, Power, Total, Weight},
    {Function::Div, One, Total, InverseTotal},
    {Function::Mul, Power, InverseTotal, Weight},
    {Function::Mul, InverseTotal, Power, Weight},
    {Function::Equal, Weight, Weight, IsNumber},
    {Function::Not, IsNumber, None, IsNaN},
    {Function::Equal, Score, MinusInfinity, IsMasked},
    {Function::Not, IsMasked, None, IsNotMasked},
    {Function::Not, IsNotEmpty, None, IsEmpty},
};

constexpr Rule loopRules[] = {
    {Function::Max, MinusInfinity, Score, Largest},
    {Function::Add, Zero, Power, Total},
    {Function::Min, One, IsMasked, IsEmpty},
    {Function::Max, Zero, IsNotMasked, IsNotEmpty},
};

Role apply(ArrayRef<Rule> rules, Function function, Role first, Role second) {
  const Rule *found = llvm::find_if(rules, [&](const Rule &rule) {
    return rule.function == function && rule.first == first && rule.second == second;
  });
  return found == rules.end() ? None : found->result;
}

bool isF32OrHalf(mlir::Value value) { return accumulatorOf(dtypeOf(value)) == DType::F32; }

class Matcher {
public:
  explicit Matcher(ArrayRef<GenerateOp> kernels)
      : kernels(kernels), attention{kernels.front(), kernels.back()},
        keys(shapeOf(attention.scores).back()) {}

  std::optional<Attention> match() {
    LoadOp weights = dotOf(attention.output).getLeft().load;
    if (readsKernels(attention.output, weights) ||
        !proves(eq(dotOf(attention.output).getExtents().back(), keys)) || !areWeights(weights))
      return std::nullopt;
    return attention;
  }

private:
  GenerateOp sourceOf(LoadOp load) const {
    auto source = storageOf(load.getInput()).getDefiningOp<GenerateOp>();
    return llvm::is_contained(kernels, source) ? source : GenerateOp();
  }

  /// Whether `load` reads a kernel's result for the key of the loop that it is in.
  bool readsOwnKey(LoadOp load) const {
    GenerateOp source = sourceOf(load);
    if (!source || load->getBlock()->args_empty() || !proves(eq(shapeOf(source).back(), keys)))
      return false;
    auto reader = cast<GenerateOp>(kernelOf(load));
    Dim line = Matrices(reader, /*followsLeft=*/reader == attention.output).line();
    Dim key = symbolOf(load->getBlock()->getArguments().back());
    return proves(eq(load.getAddress(), line * keys + key));
  }

  /// Looks through the kernels' results, and through the ops that clear rows.
  bool areWeights(mlir::Value value) {
    if (roleOf(value) == Weight)
      return true;
    if (auto load = value.getDefiningOp<LoadOp>())
      return readsOwnKey(load) && areWeights(yieldedBy(sourceOf(load).getBody())[0]);
    auto map = value.getDefiningOp<MapOp>();
    if (!map || !isF32OrHalf(map))
      return false;
    if (map.getFunction() == Function::Convert)
      return areWeights(map.getOperand(0));
    if (map.getFunction() != Function::Select || roleOf(map.getOperand(1)) != Zero)
      return false;
    mlir::Value test = map.getOperand(0);
    if (roleOf(test) == IsNaN)
      attention.clearsNaNs = true;
    else if (roleOf(test) == IsEmpty)
      attention.clearsEmptyRows = true;
    else if (isOfRowAlone(test))
      attention.clearingTests.push_back(test);
    else
      return false;
    return areWeights(map.getOperand(2));
  }

  bool isOfRowAlone(mlir::Value value) const {
    mlir::Operation *kernel = kernelOf(value.getDefiningOp());
    return loopDepthsIn(kernel)[value.getDefiningOp()] < shapeOf(kernel->getResult(0)).size() &&
           llvm::none_of(
               sliceOf(kernel, value), [&](mlir::Operation *op) { return readsKernels(op); });
  }

  bool readsKernels(mlir::Operation *op, LoadOp except = {}) const {
    auto visit = [&](LoadOp load) {
      return mlir::WalkResult(mlir::failure(load != except && sourceOf(load)));
    };
    return op->walk(visit).wasInterrupted();
  }

  Role roleOf(mlir::Value value) {
    if (auto known = roles.find(value); known != roles.end())
      return known->second;
    Role role = None;
    if (std::optional<double> number = tensorOf(value).uniformValue())
      role = *number == 0 ? Zero : *number == 1 ? One : *number == -INFINITY ? MinusInfinity : None;
    else if (auto load = value.getDefiningOp<LoadOp>())
      role = roleOfLoad(load);
    else if (auto map = value.getDefiningOp<MapOp>())
      role = roleOfMap(map);
    else if (auto loop = value.getDefiningOp<FoldOp>())
      role = roleOfLoop(loop);
    return roles[value] = role;
  }

  /// A value from outside a loop is for another key than the loop's.
  Role roleOfOperand(mlir::Operation *op, unsigned position) {
    mlir::Value operand = op->getOperand(position);
    Role role = roleOf(operand);
    return isPerKey(role) && operand.getParentBlock() != op->getBlock() ? None : role;
  }

  Role roleOfLoad(LoadOp load) {
    if (!readsOwnKey(load))
      return None;
    GenerateOp source = sourceOf(load);
    return source == attention.scores ? Score : roleOf(yieldedBy(source.getBody())[0]);
  }

  Role roleOfMap(MapOp op) {
    Role first = roleOfOperand(op, 0);
    if (op.getFunction() == Function::Convert) {
      // Weights are not rounded to halves, which only makes them more accurate.
      bool isKept = dtypeOf(op) == DType::F32 || (first == Weight && isHalf(dtypeOf(op)));
      return isKept && isF32OrHalf(op.getOperand(0)) ? first : None;
    }
    if (op.getInputs().size() > 2 || (dtypeOf(op) != DType::F32 && dtypeOf(op) != DType::Bool) ||
        (first == Weight && op.getOperand(0) != op.getInputs().back()))
      return None;
    return apply(mapRules, op.getFunction(), first,
                 op.getInputs().size() == 2 ? roleOfOperand(op, 1) : None);
  }

  Role roleOfLoop(FoldOp op) {
    auto step = yieldedBy(op.getBody())[0].getDefiningOp<MapOp>();
    if (op.getNumResults() != 1 || !proves(eq(op.getExtents().front(), keys)) || !step ||
        step.getInputs().size() != 2 || step.getOperand(0) != op.getBody().getArgument(0))
      return None;
    return apply(loopRules, step.getFunction(), roleOf(op.getInitial()[0]), roleOfOperand(step, 1));
  }

  ArrayRef<GenerateOp> kernels;
  Attention attention;
  Dim keys;
  DenseMap<mlir::Value, Role> roles;
};

bool isProduct(GenerateOp kernel) {
  DotOp dot = dotOf(kernel);
  return dot && dot.getLeft().guard == 1;
}

} // namespace

std::optional<Attention> matchAttention(ArrayRef<GenerateOp> kernels) {
  if (kernels.size() < 3 || !isProduct(kernels.front()) || !isProduct(kernels.back()) ||
      !isF32OrHalf(kernels.front()->getResult(0)))
    return std::nullopt;
  auto isPlainLoop = [](GenerateOp kernel) {
    return !dotOf(kernel) &&
           !kernel.walk([](RequireOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  };
  if (!llvm::all_of(kernels.drop_front().drop_back(), isPlainLoop))
    return std::nullopt;
  return Matcher(kernels).match();
}

} // namespace tenon
