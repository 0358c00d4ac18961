#include "cpu/lowering/Passes.h"
#include "fusion/Body.h"

#include "llvm/Support/GlobPattern.h"

namespace tenon::cpu {
namespace {

/// The kernel widens 32 codes of a column at a time.
bool widensToInt16(DotOp dot) {
  constexpr int64_t step = 32;
  return dot.getGroupSize().value_or(1) % step == 0 && dot.getExtents().size() == 1 &&
         mod(dot.getExtents().back(), step) == 0;
}

bool gains(DotOp dot) {
  mlir::Operation *kernel = dot->getParentOp();
  bool hasWeight =
      dot.getLayout() == OperandLayout::Packed &&
      (dot.getScale() ? widensToInt16(dot) : bool(storedConstantOf(dot.getRight().getInput())));
  bool isAttention = isa<GroupOp>(kernel->getParentOp());
  return dot.getArithmetic() == Arithmetic::F32 && (hasWeight || isAttention) &&
         CostModel::prefersInt16(dot.getExtents().back(), shapeOf(kernel->getResult(0)).back(),
                                 isAttention);
}

/// Whether the weight of `dot` has 16 bits already, and lookups need it in that form.
bool sharesHalves(DotOp dot) {
  mlir::Value panels = dot.getRight().getInput();
  return isHalf(dtypeOf(panels)) && llvm::any_of(panels.getUsers(), [](mlir::Operation *user) {
           return !user->getParentOfType<DotOp>();
         });
}

/// Those of `dots` for which the glob `text` matches a part of a node's name.
SmallVector<DotOp> namedBy(ArrayRef<DotOp> dots, StringRef text) {
  std::string anywhere = ("*" + text + "*").str();
  llvm::Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(anywhere);
  if (!pattern)
    fail<UsageError>("--keep-f32: '{0}' is no pattern: {1}", text,
                     llvm::toString(pattern.takeError()));
  // Products that were merged have the names of them all.
  auto seek = [&](mlir::Location part) {
    return mlir::WalkResult(mlir::failure(pattern->match(describe(part))));
  };
  SmallVector<DotOp> named = llvm::filter_to_vector(
      dots, [&](DotOp dot) { return dot.getLoc()->walk(seek).wasInterrupted(); });
  if (named.empty())
    fail<UsageError>("--keep-f32: no product or convolution has '{0}' in its name", text);
  return named;
}

} // namespace

void chooseInt16(ArrayRef<mlir::func::FuncOp> entries, const PassContext &context) {
  // Weights that the user had rounded are off by far more than 16 bits add.
  bool takesAll = context.options.precision == Precision::Sixteen;
  if (!takesAll && context.options.weightBits == WeightBits::All)
    return;
  SmallVector<DotOp> dots;
  for (mlir::func::FuncOp function : entries)
    function.walk([&](DotOp dot) { dots.push_back(dot); });
  DenseSet<mlir::Operation *> exempt;
  for (StringRef text : context.options.keptInF32)
    exempt.insert_range(namedBy(dots, text));
  // The last logits are a GEMV, which would read as many bytes from a second copy of the table.
  if (context.options.lastLogits)
    exempt.insert_range(llvm::make_filter_range(dots, sharesHalves));
  for (DotOp dot : dots)
    if (!exempt.contains(dot) && (takesAll || dot.getGroupSize()) && gains(dot))
      dot.setArithmetic(Arithmetic::Int16);
}

} // namespace tenon::cpu
