#include "exporters/whole/Lanes.h"

#include "dim/Joined.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tenon::exporters {

static Tensor notZero(Tensor divisor) {
  return divisor.uniformValue().value_or(0) != 0 ? divisor : where(equal(divisor, 0), 1, divisor);
}

Tensor clampedTo(Tensor indices, Dim size) {
  return maximum(minimum(indices, fromDim(size - 1)), 0);
}

Tensor combine(Function function, Tensor a, Tensor b) {
  std::optional<Array> known = a.rank() == 0 ? a.constant() : std::nullopt;
  bool isIdentity = known && std::memcmp(known->data(), identityOf(function, a.dtype()).data(),
                                         known->bytes()) == 0;
  return isIdentity ? b : map(function, {a, b});
}

Lanes::Lanes(ArrayRef<Dim> symbols, ArrayRef<Dim> extents)
    : symbols(symbols), sizes(Builder::current().facts().simplify(extents)) {}

AxisSet Lanes::axesOf(Tensor tensor) {
  AxisSet set = 0;
  for (Dim dim : tensor.shape())
    set = 2 * set + (dim != 1);
  return set;
}

Axes Lanes::lanesIn(AxisSet set) const {
  Axes lanes;
  for (size_t lane : llvm::seq(sizes.size()))
    if (set & bitOf(lane))
      lanes.push_back(static_cast<int64_t>(lane));
  return lanes;
}

Tensor Lanes::along(Tensor tensor, ArrayRef<int64_t> lanes) const {
  Dims given = joined(Dims(sizes.size() - tensor.rank(), 1), tensor.shape());
  Axes sorted(lanes);
  llvm::sort(sorted);
  Dims kept, wanted;
  Axes order;
  for (auto [lane, place] : llvm::zip_equal(sorted, lanes)) {
    kept.push_back(given[lane]);
    wanted.push_back(sizes[place]);
    order.push_back(llvm::find(sorted, place) - sorted.begin());
  }
  return broadcastTo(transpose(reshape(tensor, kept), order), wanted);
}

bool Lanes::isUniform(Dim dim) const {
  return llvm::none_of(dim.symbols(), [&](Dim symbol) {
    return varying.contains(symbol) || llvm::is_contained(symbols, symbol);
  });
}

std::optional<Lanes::Run> Lanes::runOf(Dim index) const {
  for (auto [lane, symbol] : llvm::enumerate(symbols))
    if (std::optional<Line> line = index.mentions(symbol) ? lineIn(index, symbol) : std::nullopt;
        line && line->slope.constant() && isUniform(line->rest))
      return Run{lane, line->rest, line->slope.offset()};
  return std::nullopt;
}

Tensor Lanes::position(Dim index, Dim size) const {
  bool isInside = !isRagged && proves(ge(index, 0)) && proves(lt(index, size));
  return isInside ? evaluate(index) : clampedTo(evaluate(index), size);
}

Tensor Lanes::evaluate(Dim dim) const {
  if (isUniform(dim))
    return fromDim(dim);
  auto chain = [&](function_ref<Tensor(Tensor, Tensor)> pair) {
    Tensor result = evaluate(dim.operands().front());
    for (Dim operand : dim.operands().drop_front())
      result = pair(result, evaluate(operand));
    return result;
  };
  switch (dim.kind()) {
  case Dim::Kind::Symbol: {
    size_t lane = llvm::find(symbols, dim) - symbols.begin();
    if (lane == symbols.size())
      return varying.at(dim);
    return reshape(iota(sizes[lane]), joined(sizes[lane], Dims(sizes.size() - 1 - lane, 1)));
  }
  case Dim::Kind::FloorDiv:
    return quotient(dim.operands()[0], dim.operands()[1]);
  case Dim::Kind::Min:
    return chain([](Tensor a, Tensor b) { return minimum(a, b); });
  case Dim::Kind::Max:
    return chain([](Tensor a, Tensor b) { return maximum(a, b); });
  case Dim::Kind::Broadcast:
    return chain([](Tensor a, Tensor b) { return where(equal(a, 1), b, a); });
  case Dim::Kind::Select: {
    Tensor test = evaluate(dim.operands()[0]) >= 0;
    Tensor then = evaluate(dim.operands()[1]);
    return where(test, then, evaluate(dim.operands()[2]));
  }
  default:
    return sum(dim);
  }
}

Tensor Lanes::sum(Dim dim) const {
  Dim uniform = dim.offset();
  Tensors parts;
  for (const Term &term : dim.terms()) {
    if (isUniform(term.dim())) {
      uniform = uniform + term.dim();
      continue;
    }
    Dim scale = term.coefficient;
    for (Dim factor : term.factors)
      scale = isUniform(factor) ? scale * factor : scale;
    Tensor &part = parts.emplace_back(fromDim(scale));
    for (Dim factor : term.factors)
      if (!isUniform(factor))
        part = combine(Function::Mul, part, evaluate(factor));
  }
  Tensor total = fromDim(uniform);
  for (Tensor part : parts)
    total = combine(Function::Add, total, part);
  return total;
}

Tensor Lanes::quotient(Dim a, Dim b) const {
  Tensor dividend = evaluate(a);
  Tensor divisor = notZero(evaluate(b));
  Tensor truncated = dividend / divisor;
  if (proves(ge(a, 0)) && proves(ge(b, 0)))
    return truncated;
  Tensor rest = dividend - truncated * divisor;
  Tensor isAbove = proves(ge(b, 0)) ? rest < 0 : where(divisor < 0, rest > 0, rest < 0);
  return where(isAbove, truncated - 1, truncated);
}

Tensor Lanes::apply(MapOp op, Tensors operands) const {
  Function function = op.getFunction();
  if (isReduction(function))
    return combine(function, operands[0], operands[1]);
  if ((function == Function::Div || function == Function::Rem) && isGuarded &&
      isInteger(dtypeOf(op)))
    operands[1] = notZero(operands[1]);
  return op.buildOn(operands);
}

Tensors Lanes::branch(IfOp op) const {
  Lanes inner = *this;
  inner.isGuarded = true;
  Tensor test = (*this)[op.getCondition()];
  if (std::optional<double> known = test.uniformValue())
    return inner.run(*known != 0 ? op.getThen() : op.getOtherwise());
  Tensors results = inner.run(op.getThen());
  Tensors others = inner.run(op.getOtherwise());
  for (auto [result, other] : llvm::zip_equal(results, others))
    result = where(test, result, other);
  return results;
}

Tensors Lanes::build(mlir::Operation *op) {
  Tensors operands = llvm::map_to_vector<4>(tensorsIn(op->getOperands()),
                                            [&](mlir::Value x) { return (*this)[x]; });
  return llvm::TypeSwitch<mlir::Operation *, Tensors>(op)
      .Case([&](ConstantOp op) { return Tensors{constant(constantOf(op).value_or(Array()))}; })
      .Case([&](FromDimsOp op) {
        return Tensors{convert(evaluate(settled(op.getValues().front())), dtypeOf(op))};
      })
      .Case([&](MapOp op) { return Tensors{apply(op, operands)}; })
      .Case([&](LoadOp op) {
        Dims index = llvm::map_to_vector<4>(op.getIndex(), [&](Dim dim) { return settled(dim); });
        return Tensors{load(operands[0], index)};
      })
      .Case([&](BindOp op) {
        define(symbolOf(op), operands[0]);
        return Tensors();
      })
      .Case([&](RequireOp) { return Tensors(); })
      .Case([&](IfOp op) { return branch(op); })
      .Case([&](FoldOp op) { return fold(op, operands); })
      .Default([](mlir::Operation *op) -> Tensors {
        fail("{0}: {1} belongs to Tenon's CPU back end, and cannot be exported",
             describe(op->getLoc()), op->getName());
      });
}

Tensors Lanes::run(mlir::Region &region) {
  for (mlir::Operation &op : region.front().without_terminator()) {
    if (op.getNumResults() > 0 && values.contains(op.getResult(0)))
      continue;
    Builder::current().setLocation(op.getLoc());
    Tensors results = build(&op);
    for (auto [result, tensor] : llvm::zip_equal(tensorsIn(op.getResults()), results))
      values[result] = tensor;
  }
  return llvm::map_to_vector<4>(tensorsIn(region.front().back().getOperands()),
                                [&](mlir::Value x) { return (*this)[x]; });
}

} // namespace tenon::exporters
