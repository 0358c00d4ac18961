/// `symbolic_int` and `bind_symbolic_shape`. What they say of inputs is required. What they say of
/// inner values is inferred anyway, and only gives the symbols their values.

#include "core/builder/Builder.h"
#include "formats/torch/Dialect.h"
#include "frontend/aten/Complex.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/ops/Shapes.h"

#include "mlir/IR/AffineMap.h"
#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

/// `torch.export` gives every dynamic dim this lower bound, which no model asks for.
constexpr int64_t defaultMinimum = 2;

Dim dimOf(mlir::AffineExpr expression, ArrayRef<Dim> symbols) {
  if (auto number = dyn_cast<mlir::AffineConstantExpr>(expression))
    return number.getValue();
  if (auto symbol = dyn_cast<mlir::AffineSymbolExpr>(expression))
    return symbols[symbol.getPosition()];
  auto binary = cast<mlir::AffineBinaryOpExpr>(expression);
  Dim a = dimOf(binary.getLHS(), symbols);
  Dim b = dimOf(binary.getRHS(), symbols);
  if (expression.getKind() == mlir::AffineExprKind::Add)
    return a + b;
  if (expression.getKind() == mlir::AffineExprKind::Mul)
    return a * b;
  check(b != Dim(0), "it divides by zero");
  if (expression.getKind() == mlir::AffineExprKind::Mod)
    return mod(a, b);
  return expression.getKind() == mlir::AffineExprKind::FloorDiv ? floorDiv(a, b) : ceilDiv(a, b);
}

mlir::AffineMap mapOf(mlir::Operation *op) {
  auto attribute = op->getAttrOfType<mlir::AffineMapAttr>("shape_expressions");
  mlir::AffineMap map = attribute ? attribute.getValue() : mlir::AffineMap();
  check(map && map.getNumDims() == 0 && map.getNumSymbols() + 1 == op->getNumOperands(),
        "it must have a tensor, and a map with one symbol for each further operand");
  return map;
}

void requireRange(mlir::Operation *symbol, Dim value) {
  auto name = symbol->getAttrOfType<mlir::StringAttr>("symbol_name");
  auto low = symbol->getAttrOfType<mlir::IntegerAttr>("min_val");
  auto high = symbol->getAttrOfType<mlir::IntegerAttr>("max_val");
  // The range of an expression follows from those of its symbols, default bounds and all.
  if (!name || !low || !high ||
      !llvm::all_of(name.getValue(), [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return;
  Builder::current().setLocation(symbol->getLoc());
  int64_t least = low.getValue().sextOrTrunc(64).getSExtValue();
  int64_t most = high.getValue().sextOrTrunc(64).getSExtValue();
  if (least > defaultMinimum)
    require(ge(value, least), "the model was exported for {} of at least {}, not {}",
            name.getValue(), least, value);
  if (most < largestSize)
    require(le(value, most), "the model was exported for {} of at most {}, not {}", name.getValue(),
            most, value);
}

} // namespace

void AtenImporter::bindShape(mlir::Operation *op) {
  if (op->getNumResults() > 0)
    return;
  mlir::AffineMap map = mapOf(op);
  aten::Value tensor = aten::partOf(lookUp(op->getOperand(0)).front(), aten::Part::Real);
  if (!tensor.isTensor())
    return;
  for (auto [size, expression] : llvm::zip(tensor.alias().shape(), map.getResults()))
    if (auto symbol = dyn_cast<mlir::AffineSymbolExpr>(expression))
      if (mlir::Value name = op->getOperand(symbol.getPosition() + 1);
          name.getParentBlock() == op->getBlock() && !Builder::current().isNested())
        values.try_emplace(name, aten::Value::ofInteger(size));
}

SmallVector<std::optional<Dim>> AtenImporter::boundShapeOf(mlir::Value tensor) const {
  for (mlir::Operation *op : tensor.getUsers()) {
    if (op->getName().stripDialect() != "bind_symbolic_shape" || op->getOperand(0) != tensor)
      continue;
    mlir::AffineMap map = mapOf(op);
    Dim unknown = Dim::fresh("s");
    auto symbols = llvm::map_to_vector<4>(op->getOperands().drop_front(), [&](mlir::Value name) {
      return values.contains(name) ? values.at(name).dim() : unknown;
    });
    return llvm::map_to_vector(map.getResults(), [&](mlir::AffineExpr expression) {
      bool isOpen = llvm::any_of(llvm::enumerate(symbols), [&](auto symbol) {
        return symbol.value() == unknown && expression.isFunctionOfSymbol(symbol.index());
      });
      return isOpen ? std::nullopt : std::optional(simplify(dimOf(expression, symbols)));
    });
  }
  return {};
}

void AtenImporter::requireInputShapes() {
  struct Equation {
    mlir::Operation *op;
    Dim size;
    /// Over a placeholder for each `symbolic_int`.
    Dim expression;
    size_t position;
  };
  llvm::MapVector<mlir::Value, Dim> placeholders;
  SmallVector<Equation> equations;
  Substitution solved;
  mlir::Operation *blamed = function;
  try {
    for (mlir::Operation &op : function.front()) {
      mlir::Value argument = torch::argumentBoundBy(&op);
      if (!argument)
        continue;
      blamed = &op;
      mlir::AffineMap map = mapOf(&op);
      Dims symbols;
      for (mlir::Value name : op.getOperands().drop_front())
        symbols.push_back(placeholders.try_emplace(name, Dim::fresh("s")).first->second);
      Dims shape = aten::partOf(values[argument], aten::Part::Real).alias().shape();
      check(shape.size() == map.getNumResults(), "it has {0} sizes for rank {1}",
            map.getNumResults(), shape.size());
      for (auto [size, expression] : llvm::zip(shape, map.getResults()))
        if (Dim dim = dimOf(expression, symbols); !dim.constant())
          equations.push_back({&op, size, dim, equations.size()});
    }

    // Plain symbols come first, and then those that stand only in expressions such as `16 * s`.
    llvm::sort(equations, [](const Equation &a, const Equation &b) {
      return std::tuple(a.expression.symbols().size(), !a.expression.isSymbol(), a.position) <
             std::tuple(b.expression.symbols().size(), !b.expression.isSymbol(), b.position);
    });
    for (const auto &[op, size, expression, position] : equations) {
      blamed = op;
      Builder::current().setLocation(op->getLoc());
      auto open = llvm::filter_to_vector(expression.symbols(),
                                         [&](Dim symbol) { return !solved.contains(symbol); });
      if (open.size() == 1)
        if (std::optional<Line> line = lineIn(substitute(expression, solved), open[0]);
            line && line->slope.constant().value_or(0) != 0 && !line->rest.mentions(open[0]))
          solved[open.pop_back_val()] = floorDiv(size - line->rest, line->slope);
      if (open.empty())
        require(eq(size, substitute(expression, solved)),
                "an input has a size of {} where the model was exported for {}", size,
                substitute(expression, solved));
    }
    for (auto [name, placeholder] : placeholders)
      if (solved.contains(placeholder) && name.getDefiningOp()) {
        blamed = name.getDefiningOp();
        requireRange(blamed, solved[placeholder]);
        values[name] = aten::Value::ofInteger(solved[placeholder]);
      }
  } catch (const Error &error) {
    fail("{0}: {1}", describe(blamed->getLoc()), error.what());
  }
}

} // namespace tenon
