/// Shape arithmetic: ops on small integer tensors, done on their elements as dims.

#include "core/builder/Carry.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon {
namespace {

/// C's division, which is floor division only where the signs are known.
std::optional<Dim> truncatingDiv(Dim a, Dim b) {
  if (prove(ne(b, 0)) == Proof::No)
    return std::nullopt;
  if (proves(le(b, 0)))
    return truncatingDiv(-a, -b);
  if (!proves(ge(b, 0)))
    return std::nullopt;
  require(ne(b, 0), "integer division of {} by zero", a);
  return select(a, floorDiv(a, b), -floorDiv(-a, b));
}

std::optional<Dim> power(Dim base, Dim exponent) {
  constexpr int64_t largestExponent = 4;
  if (!exponent.constant() || exponent.offset() < 0 || exponent.offset() > largestExponent)
    return std::nullopt;
  return product(Dims(exponent.offset(), base));
}

std::optional<Dim> applyToBooleans(Function function, ArrayRef<Dim> x) {
  switch (function) {
  case Function::And:
    return min(x[0], x[1]);
  case Function::Or:
    return max(x[0], x[1]);
  case Function::Xor:
    return truthOf(ne(x[0], x[1]));
  case Function::Not:
    return 1 - x[0];
  default:
    return std::nullopt;
  }
}

std::optional<Dim> apply(Function function, ArrayRef<Dim> x, DType result) {
  switch (function) {
  case Function::Convert:
    return result == DType::Bool ? truthOf(ne(x[0], 0)) : x[0];
  case Function::Select:
    return select(x[0] - 1, x[1], x[2]);
  case Function::Add:
    return x[0] + x[1];
  case Function::Sub:
    return x[0] - x[1];
  case Function::Mul:
    return x[0] * x[1];
  case Function::Div:
    return truncatingDiv(x[0], x[1]);
  case Function::Rem:
    if (std::optional<Dim> quotient = truncatingDiv(x[0], x[1]))
      return x[0] - x[1] * *quotient;
    return std::nullopt;
  case Function::Pow:
    return power(x[0], x[1]);
  case Function::Min:
    return min(x[0], x[1]);
  case Function::Max:
    return max(x[0], x[1]);
  case Function::Neg:
    return -x[0];
  case Function::Abs:
    return max(x[0], -x[0]);
  case Function::Equal:
    return truthOf(eq(x[0], x[1]));
  case Function::Less:
    return 1 - truthOf(ge(x[0], x[1]));
  case Function::LessEqual:
    return truthOf(le(x[0], x[1]));
  default:
    return result == DType::Bool ? applyToBooleans(function, x) : std::nullopt;
  }
}

bool hasNumberOver(Dim dim, uint64_t coefficient, uint64_t offset) {
  return llvm::AbsoluteValue(dim.offset()) > offset ||
         llvm::any_of(dim.terms(), [&](const Term &term) {
           return llvm::AbsoluteValue(term.coefficient) > coefficient;
         });
}

bool hasHugeNumber(Dim dim) { return hasNumberOver(dim, 1ULL << 32, 1ULL << 32); }

/// Whether `dim` can be far larger than the sizes in it.
bool isScaled(Dim dim) {
  return llvm::any_of(dim.terms(), [](const Term &term) {
    return llvm::AbsoluteValue(term.coefficient) > 1 || term.factors.size() > 1 ||
           llvm::any_of(term.factors.front().operands(), isScaled);
  });
}

bool mayExceed(Dim dim, DType dtype) {
  Interval values = Builder::current().facts().range(dim);
  int64_t bits = 8 * bytesOf(dtype);
  return values.low < llvm::minIntN(bits) || values.high > llvm::maxIntN(bits);
}

bool isWrappingNumber(Dim dim, DType dtype) {
  return dtype == DType::I32 && !isComputingSizes && isScaled(dim) && mayExceed(dim, dtype);
}

/// Dims are compared by their difference, which may overflow for numbers from data.
bool mayMiscompare(MapOp op, ArrayRef<Dim> operands) {
  if (op.getFunction() != Function::Less && op.getFunction() != Function::LessEqual)
    return false;
  Dim difference = operands[0] - operands[1];
  auto isData = [](Dim symbol) { return mayExceed(2 * symbol, DType::I64); };
  return llvm::any_of(difference.symbols(), isData) && mayExceed(difference, DType::I64);
}

/// Integers wrap and dims do not. Arithmetic on sizes is taken not to wrap, unless it has the huge
/// numbers of a hash. A scalar body holds arithmetic on data too, so there it must be proved.
bool mayWrap(MapOp op, ArrayRef<Dim> operands, Dim result) {
  DType dtype = dtypeOf(op);
  if (result.constant())
    return false;
  if (dtype == DType::Bool)
    return mayMiscompare(op, operands);
  bool isHuge = hasHugeNumber(result) || llvm::any_of(operands, hasHugeNumber);
  if (isInScalarBody(op))
    return isHuge || mayExceed(result, dtype);
  if (isWrappingNumber(result, dtype))
    return true;
  // With such numbers, a size of two thousand leaves 32 bits.
  if (dtype == DType::I32 && hasNumberOver(result, 1 << 20, 1 << 30) && mayExceed(result, dtype))
    return true;
  return isHuge && infoOf(op.getFunction()).domain == FunctionInfo::Domain::Number;
}

std::optional<Dims> carryMap(MapOp op, ArrayRef<Dims> operands) {
  Dims result;
  for (size_t element : llvm::seq(operands[0].size())) {
    Dims scalars = llvm::map_to_vector<4>(operands, [&](const Dims &x) { return x[element]; });
    std::optional<Dim> value = apply(op.getFunction(), scalars, dtypeOf(op));
    if (!value || mayWrap(op, scalars, *value))
      return std::nullopt;
    result.push_back(*value);
  }
  return result;
}

std::optional<Dims> carryReduce(ReduceOp op, ArrayRef<Dim> operand, ArrayRef<int64_t> from,
                                ArrayRef<int64_t> to) {
  if (operand.empty())
    return std::nullopt;
  SmallVector<std::optional<Dim>> partial(countOf(to));
  for (auto [position, value] : llvm::enumerate(operand)) {
    auto index = mlir::delinearize(static_cast<int64_t>(position), mlir::computeStrides(from));
    for (int64_t axis : op.getAxes())
      index[axis] = 0;
    std::optional<Dim> &slot = partial[mlir::linearize(index, mlir::computeStrides(to))];
    slot = slot ? apply(op.getFunction(), {*slot, value}, dtypeOf(op)) : value;
    if (slot && isWrappingNumber(*slot, dtypeOf(op)))
      return std::nullopt;
  }
  return llvm::map_to_vector<4>(partial, [](std::optional<Dim> dim) { return dim.value_or(0); });
}

/// An op that only moves elements does not care what they are: run it on their numbers.
std::optional<Dims> carryMove(mlir::Operation *op, ArrayRef<Dims> operands, ArrayRef<Sizes> shapes,
                              Evaluator evaluator) {
  Dims elements;
  SmallVector<Array> numbers;
  for (auto [position, operand, shape] : llvm::enumerate(operands, shapes)) {
    if (isa<GatherOp>(op) && position == 1) {
      std::optional<Array> indices = constantOf(op->getOperand(1));
      if (!indices)
        return std::nullopt;
      numbers.push_back(*indices);
      continue;
    }
    int64_t first = std::ssize(elements);
    llvm::append_range(elements, operand);
    numbers.push_back(Array::ofIntegers(DType::I64, shape,
                                        llvm::to_vector(llvm::seq(first, std::ssize(elements)))));
  }
  Array moved = evaluator(op, numbers);
  return llvm::map_to_vector<4>(llvm::seq(moved.count()),
                                [&](int64_t index) { return elements[moved.integer(index)]; });
}

} // namespace

Dim truthOf(Condition condition) {
  Proof proof = prove(condition);
  return proof == Proof::Unknown ? simplify(condition.indicator()) : Dim(proof == Proof::Yes);
}

std::optional<Dims> carryThrough(mlir::Operation *op, Evaluator evaluator) {
  SmallVector<Dims> operands;
  SmallVector<Sizes> shapes;
  for (Tensor operand : tensorsOf(op->getOperands())) {
    std::optional<Dims> carried = operand.carried();
    std::optional<Sizes> sizes = typeOf(valueOf(operand)).getSizes();
    if (!carried || !sizes || !isCarriedType(operand.dtype()))
      return std::nullopt;
    operands.push_back(*carried);
    shapes.push_back(*sizes);
  }
  if (auto map = dyn_cast<MapOp>(op))
    return carryMap(map, operands);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return carryReduce(reduce, operands[0], shapes[0], typeOf(reduce).getSizes().value_or(Sizes()));
  if (has<traits::MovesData>(op) || isa<GatherOp>(op))
    return carryMove(op, operands, shapes, evaluator);
  return std::nullopt;
}

Tensor tensorOfDims(ArrayRef<Dim> values, ArrayRef<int64_t> shape, DType dtype) {
  Builder &builder = Builder::current();
  Dims settled = llvm::map_to_vector<4>(values, [&](Dim dim) { return builder.settle(dim); });
  if (llvm::all_of(settled, [](Dim dim) { return dim.constant().has_value(); }))
    return constant(Array::ofIntegers(
        dtype, shape, llvm::map_to_vector(settled, [](Dim dim) { return dim.offset(); })));
  if (dtype == DType::I32)
    for (Dim dim : settled)
      for (Condition fits : {le(dim, INT32_MAX), ge(dim, INT32_MIN)})
        require(fits, "the size {} does not fit in i32", dim);
  return tensorOf(builder
                      .insert(FromDimsOp::getOperationName(), {},
                              builder.type(Dims(shape.begin(), shape.end()), dtype),
                              builder.attribute("values", settled))
                      ->getResult(0));
}

} // namespace tenon
