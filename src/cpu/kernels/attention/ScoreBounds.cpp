/// Interval arithmetic on the epilogue of attention's scores. Integers are held as f64. A number of
/// which nothing is known has NaN at both ends.

#include "cpu/kernels/attention/ScoreBounds.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Functions.h"

namespace tenon::cpu {
namespace {

/// Both ends are included.
template <typename Number> struct Ends {
  Number low, high;
};

/// Bounds on `dim` while the `symbols` stay within theirs.
std::optional<Ends<Dim>> endsOf(Dim dim, const DenseMap<Dim, Ends<Dim>> &symbols) {
  auto varies = [&](Dim part) {
    return llvm::any_of(part.symbols(), [&](Dim symbol) { return symbols.contains(symbol); });
  };
  auto hull = [](Dim a, Dim b) { return Ends<Dim>{min(a, b), max(a, b)}; };
  if (!varies(dim))
    return Ends<Dim>{dim, dim};
  if (dim.isSymbol())
    return symbols.at(dim);
  if (dim.kind() == Dim::Kind::Sum) {
    Ends<Dim> sum{dim.offset(), dim.offset()};
    for (const Term &term : dim.terms()) {
      Dim factor = term.coefficient, atom = 1;
      for (Dim each : term.factors)
        (varies(each) ? atom : factor) = (varies(each) ? atom : factor) * each;
      std::optional<Ends<Dim>> own =
          llvm::count_if(term.factors, varies) <= 1 ? endsOf(atom, symbols) : std::nullopt;
      if (!own)
        return std::nullopt;
      sum = {sum.low + select(factor, own->low, own->high) * factor,
             sum.high + select(factor, own->high, own->low) * factor};
    }
    return sum;
  }
  Dims lows, highs;
  for (Dim operand : dim.operands()) {
    std::optional<Ends<Dim>> own = endsOf(operand, symbols);
    if (!own)
      return std::nullopt;
    lows.push_back(own->low);
    highs.push_back(own->high);
  }
  if (dim.kind() == Dim::Kind::Min || dim.kind() == Dim::Kind::Max)
    return Ends<Dim>{withOperands(dim, lows), withOperands(dim, highs)};
  if (dim.kind() == Dim::Kind::FloorDiv && !varies(dim.operands()[1]))
    return hull(withOperands(dim, lows), withOperands(dim, highs));
  if (dim.kind() != Dim::Kind::Select)
    return std::nullopt;
  return Ends<Dim>{min(select(lows[0], lows[1], lows[2]), select(highs[0], lows[1], lows[2])),
                   max(select(lows[0], highs[1], highs[2]), select(highs[0], highs[1], highs[2]))};
}

class ScoreBounds {
public:
  explicit ScoreBounds(AttentionEmitter &emitter)
      : task(emitter.task), code(emitter.code), scores(emitter.scores), body(emitter.task),
        row(body.merge(scores.matrices.rows)) {
    body.setSymbol(body.merge(scores.matrices.batch), emitter.currentBatch());
    for (mlir::Value index : scores.kernel.getBody().getArguments())
      if (!llvm::is_contained(scores.matrices.batch.indices, symbolOf(index)))
        varying.try_emplace(index);
  }

  Val emit(Range<Val> rows, Range<Val> keys, Val bound) {
    symbols[row] = {symbolFor(rows.begin), symbolFor(rows.end - 1)};
    symbols[scores.matrices.column] = {symbolFor(keys.begin), symbolFor(keys.end - 1)};
    for (mlir::Operation &op : scores.kernel.getBody().front().without_terminator())
      if (isa<DotOp>(op))
        varying[op.getResult(0)] = {bound * -1, bound};
      else if (llvm::none_of(inputsOf(&op), [&](mlir::Value x) { return varying.contains(x); }))
        body.emitOp(&op);
      else
        for (mlir::Value result : op.getResults())
          varying[result] = isa<TensorType>(result.getType()) ? find(result) : Ends<Val>();
    return endsOfValue(yieldedBy(scores.kernel.getBody())[0]).high;
  }

private:
  Dim symbolFor(Val value) {
    Dim symbol = Dim::fresh("end");
    task.context.facts.declareSize(symbol);
    body.setSymbol(symbol, value);
    return symbol;
  }

  static DType heldAs(mlir::Value x) { return isInteger(dtypeOf(x)) ? DType::F64 : dtypeOf(x); }

  /// An integer is given up where it may have wrapped, or where f64 would round it.
  static Val checked(Val held, DType dtype) {
    if (!isInteger(dtype))
      return held;
    double limit = std::ldexp(1, std::min(8 * static_cast<int>(bytesOf(dtype)) - 1, 52));
    return select((held < limit) & (held > (isSigned(dtype) ? -limit : -1)), held, held.like(NAN));
  }

  Ends<Val> endsOfValue(mlir::Value x) const {
    if (auto found = varying.find(x); found != varying.end())
      return found->second;
    Val point = checked(emitConvert(body.valueOf(x), dtypeOf(x), heldAs(x)), dtypeOf(x));
    return {point, point};
  }

  Ends<Val> find(mlir::Value value) {
    auto varies = [&](mlir::Value x) { return varying.contains(x); };
    auto isIndex = [&](mlir::Value token) {
      return isa<mlir::BlockArgument>(token) || !varies(token);
    };
    if (auto op = value.getDefiningOp<FromDimsOp>(); op && llvm::all_of(op->getOperands(), isIndex))
      if (std::optional<Ends<Dim>> ends = endsOf(body.resolve(op.getValues().front()), symbols)) {
        auto hold = [&](Dim end) {
          return dtypeOf(op) == DType::Bool
                     ? body.index(end) > 0
                     : checked(emitConvert(body.index(end), DType::I64, DType::F64), dtypeOf(op));
        };
        Val low = hold(ends->low), high = hold(ends->high);
        Val isUnknown = low.isFloat() ? isNaN(low + high) : code.val(code.getFalse());
        return {select(isUnknown, low + high, low), select(isUnknown, low + high, high)};
      }
    if (auto op = value.getDefiningOp<MapOp>()) {
      if (isMonotonicIn(op, varies))
        return overCorners(op);
      if (dtypeOf(op) == DType::Bool && dtypeOf(op.getOperand(0)) != DType::Bool)
        return compare(op);
    }
    if (dtypeOf(value) == DType::Bool)
      return {code.val(code.getFalse()), code.val(code.getTrue())};
    Val unknown = code.val(llvm::ConstantFP::getNaN(registerType(code, heldAs(value))));
    return {unknown, unknown};
  }

  /// The ends of a boolean say whether it must hold, and whether it may.
  Ends<Val> compare(MapOp op) const {
    auto [low, high] = endsOfValue(op.getOperand(0));
    bool isConversion = op.getFunction() == Function::Convert;
    Ends<Val> other =
        isConversion ? Ends<Val>{low.like(0), low.like(0)} : endsOfValue(op.getOperand(1));
    if (op.getFunction() == Function::Less)
      return {high < other.low, ~(low >= other.high)};
    if (op.getFunction() == Function::LessEqual)
      return {high <= other.low, ~(low > other.high)};
    Val areEqual = (high <= other.low) & (low >= other.high);
    Val differ = (high < other.low) | (low > other.high);
    return isConversion ? Ends<Val>{differ, ~areEqual} : Ends<Val>{areEqual, ~differ};
  }

  Ends<Val> overCorners(MapOp op) {
    DType dtype = heldAs(op);
    Ends<Val> hull;
    for (unsigned corner : llvm::seq(1U << op.getInputs().size())) {
      Vals operands;
      for (auto [position, operand] : llvm::enumerate(op.getInputs()))
        operands.push_back(corner >> position & 1 ? endsOfValue(operand).high
                                                  : endsOfValue(operand).low);
      Val value = checked(emitFunction(op.getFunction(), operands, heldAs(op.getInputs().back()),
                                       dtype, task.runtime),
                          dtypeOf(op));
      auto extend = [&](Function function, Val end) {
        return end ? emitFunction(function, {end, value}, dtype, dtype, task.runtime) : value;
      };
      hull = {extend(Function::Min, hull.low), extend(Function::Max, hull.high)};
    }
    return hull;
  }

  Task &task;
  Code &code;
  AttentionProduct &scores;
  /// For what is the same for all of a batch.
  BodyEmitter body;
  Dim row;
  DenseMap<Dim, Ends<Dim>> symbols;
  DenseMap<mlir::Value, Ends<Val>> varying;
};

} // namespace

Val emitHighestScore(AttentionEmitter &emitter, Range<Val> rows, Range<Val> keys, Val bound) {
  return ScoreBounds(emitter).emit(rows, keys, bound);
}

bool isMonotonicIn(mlir::Operation *op, function_ref<bool(mlir::Value)> varies) {
  using enum Function;
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return false;
  DType from = dtypeOf(map.getInputs().back()), to = dtypeOf(map);
  switch (map.getFunction()) {
  case Div:
    return isFloat(to) && !varies(map.getOperand(1));
  case Convert:
    return isFloat(to) || (isInteger(to) && !isFloat(from));
  case And:
  case Or:
  case Not:
    return to == DType::Bool;
  default:
    return llvm::is_contained({Select, Add, Sub, Mul, Neg, Min, Max, Tanh}, map.getFunction());
  }
}

} // namespace tenon::cpu
