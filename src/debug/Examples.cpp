#include "debug/Examples.h"

#include "core/ir/Ops.h"

namespace tenon::debug {
namespace {

/// How far a size may move from the preferred one.
constexpr int64_t widestSearch = 4096;

/// Absent if it depends on data.
std::optional<int64_t> valueOf(Dim dim, const SymbolValues &sizes) {
  if (!llvm::all_of(dim.symbols(), [&](Dim symbol) { return sizes.contains(symbol); }))
    return std::nullopt;
  try {
    return evaluate(dim, [&](Dim symbol) { return sizes.at(symbol); });
  } catch (const DimOverflow &) {
    return std::nullopt;
  }
}

bool allHold(ArrayRef<Condition> conditions, const SymbolValues &sizes) {
  return llvm::all_of(llvm::reverse(conditions), [&](const Condition &condition) {
    std::optional<int64_t> left = valueOf(condition.left, sizes);
    std::optional<int64_t> right = valueOf(condition.right, sizes);
    return left && right && condition.holdsFor(*left, *right);
  });
}

/// Moves one of `symbols` so that all conditions hold. A 1 comes last, as it broadcasts with
/// anything and so would hide what was meant.
bool repair(ArrayRef<Condition> conditions, ArrayRef<Dim> symbols, SymbolValues &sizes) {
  auto works = [&](Dim symbol, int64_t size) {
    int64_t before = std::exchange(sizes[symbol], size);
    if (allHold(conditions, sizes))
      return true;
    sizes[symbol] = before;
    return false;
  };
  for (int64_t distance = 1; distance <= widestSearch; ++distance)
    for (Dim symbol : symbols)
      for (int64_t size : {sizes[symbol] + distance, sizes[symbol] - distance})
        if (size > 1 && works(symbol, size))
          return true;
  return llvm::any_of(symbols, [&](Dim symbol) { return works(symbol, 1); });
}

/// Adds the inputs whose elements `indices` holds, moved or converted.
void addInputsBehind(mlir::Value indices, DenseSet<mlir::Value> &seen) {
  mlir::Operation *op = indices.getDefiningOp();
  if (!seen.insert(indices).second || !op)
    return;
  auto map = dyn_cast<MapOp>(op);
  if (has<traits::MovesData>(op) || isa<LoadOp, BindOp>(op) ||
      (map && map.getFunction() == Function::Convert))
    for (mlir::Value operand : tensorsIn(op->getOperands()))
      addInputsBehind(operand, seen);
}

} // namespace

std::optional<SymbolValues> chooseSizes(mlir::func::FuncOp function, ArrayRef<int64_t> preferred,
                                        const SymbolValues &fixed) {
  SymbolValues sizes = fixed;
  Dims open;
  for (mlir::Value input : function.getArguments())
    for (auto [axis, dim] : llvm::enumerate(shapeOf(input)))
      if (dim.isSymbol() && sizes.try_emplace(dim, preferred[axis % preferred.size()]).second)
        open.push_back(dim);

  SmallVector<Condition> conditions;
  for (RequireOp requirement : function.getOps<RequireOp>()) {
    if (!requirement.isOnInputs())
      continue;
    Condition condition = conditions.emplace_back(requirement.getCondition());
    auto movable = llvm::filter_to_vector(llvm::reverse(open), [&](Dim symbol) {
      return condition.left.mentions(symbol) || condition.right.mentions(symbol);
    });
    if (!allHold(condition, sizes) && !repair(conditions, movable, sizes))
      return std::nullopt;
  }
  return sizes;
}

DenseMap<mlir::Value, int64_t> findIndexBounds(mlir::func::FuncOp function,
                                               const SymbolValues &sizes) {
  DenseMap<mlir::Value, int64_t> bounds;
  auto note = [&](mlir::Value indices, Dim size) {
    std::optional<int64_t> bound = valueOf(size, sizes);
    DenseSet<mlir::Value> sources;
    addInputsBehind(indices, sources);
    for (mlir::Value input : function.getArguments())
      if (bound && sources.contains(input))
        bounds[input] = std::min(bounds.lookup_or(input, *bound), *bound);
  };
  function.walk([&](GatherOp op) { note(op.getIndices(), shapeOf(op.getInput())[op.getAxis()]); });
  // Any other op binds each index, and requires that it is below the size.
  function.walk([&](RequireOp op) {
    Condition condition = op.getCondition();
    for (mlir::Value token : op.getSymbols())
      if (condition.relation == Condition::Relation::AtMost && condition.left == symbolOf(token))
        note(token, condition.right + 1);
  });
  return bounds;
}

} // namespace tenon::debug
