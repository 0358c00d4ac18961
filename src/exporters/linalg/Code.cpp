#include "exporters/linalg/Code.h"

#include "core/ir/Dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace tenon::linalg {

Code::Code(mlir::Block &entry)
    : OpBuilder(&entry, entry.end()), location(getUnknownLoc()), entry(entry) {}

mlir::Operation *Code::op(StringRef name, ValueRange operands, mlir::TypeRange results,
                          Attributes attributes, int regions) {
  mlir::OperationState state(location, name, operands, results, attributes);
  for (; regions > 0; --regions)
    state.addRegion();
  return create(state);
}

mlir::NamedAttribute Code::segments(ArrayRef<size_t> sizes) {
  return {"operandSegmentSizes", getDenseI32ArrayAttr(SmallVector<int32_t>(sizes))};
}

void Code::fill(mlir::Region &region, mlir::TypeRange arguments, StringRef terminator, Body body) {
  InsertionGuard guard(*this);
  mlir::Location outer = location;
  mlir::Block *block =
      createBlock(&region, {}, arguments, SmallVector<mlir::Location>(arguments.size(), location));
  op(terminator, body(block->getArguments()), {});
  location = outer;
}

Code::InsertionGuard Code::moveOutTo(mlir::Block *block) {
  InsertionGuard guard(*this);
  if (block != getBlock())
    setInsertionPoint(block->findAncestorOpInBlock(*getBlock()->getParentOp()));
  return guard;
}

mlir::Block *Code::homeOf(ValueRange values) const {
  mlir::Block *block = getBlock();
  while (block != &entry &&
         llvm::none_of(values, [&](Value value) { return value.getParentBlock() == block; }))
    block = block->getParentOp()->getBlock();
  return block;
}

Value Code::constant(mlir::TypedAttr attribute) {
  Value &known = constants[attribute];
  if (!known) {
    InsertionGuard guard(*this);
    lastConstant ? setInsertionPointAfter(lastConstant) : setInsertionPointToStart(&entry);
    known = mlir::arith::ConstantOp::create(*this, getUnknownLoc(), attribute);
    lastConstant = known.getDefiningOp();
  }
  return known;
}

Value Code::integer(Type type, int64_t number) {
  if (type.isIndex())
    return index(number);
  return constant(
      getIntegerAttr(type, llvm::APInt(64, number).trunc(type.getIntOrFloatBitWidth())));
}

Value Code::arith(StringRef name, ArrayRef<Value> operands, Type type, Attributes attributes) {
  mlir::Operation *made =
      op(("arith." + name).str(), operands, type ? type : operands.back().getType(), attributes);
  SmallVector<mlir::OpFoldResult> folded;
  if (failed(made->fold(folded)) || folded.empty())
    return made->getResult(0);
  Value result = dyn_cast<Value>(folded[0]);
  if (!result) {
    auto number = cast<mlir::Attribute>(folded[0]);
    if (!isa<mlir::IntegerAttr, mlir::FloatAttr>(number))
      return made->getResult(0);
    result = constant(cast<mlir::TypedAttr>(number));
  }
  made->erase();
  return result;
}

Value Code::compare(Test test, Value a, Value b) {
  using I = mlir::arith::CmpIPredicate;
  using F = mlir::arith::CmpFPredicate;
  constexpr std::pair<I, F> predicates[] = {{I::eq, F::OEQ},  {I::ne, F::UNE},  {I::slt, F::OLT},
                                            {I::sle, F::OLE}, {I::ult, F::OLT}, {I::ule, F::OLE}};
  auto [onIntegers, onFloats] = predicates[llvm::to_underlying(test)];
  if (isa<mlir::FloatType>(a.getType()))
    return arith("cmpf", {a, b}, getI1Type(),
                 {{"predicate", mlir::arith::CmpFPredicateAttr::get(context, onFloats)}});
  return arith("cmpi", {a, b}, getI1Type(),
               {{"predicate", mlir::arith::CmpIPredicateAttr::get(context, onIntegers)}});
}

void Code::require(Value test, StringRef otherwise) {
  if (test == constants.lookup(getBoolAttr(true)))
    return;
  std::string node = describe(location);
  op("cf.assert", test, {},
     {{"msg", getStringAttr(node + (node.empty() ? "" : ": ") + otherwise.str())}});
}

Values Code::branch(Value test, mlir::TypeRange results, Body then, Body otherwise) {
  mlir::Operation *choice = op("scf.if", test, results, {}, 2);
  fill(choice->getRegion(0), {}, "scf.yield", then);
  fill(choice->getRegion(1), {}, "scf.yield", otherwise);
  return choice->getResults();
}

Values Code::loop(Value count, ValueRange initial, Body body) {
  Values operands = {index(0), count, index(1)};
  llvm::append_range(operands, initial);
  mlir::Operation *made = op("scf.for", operands, initial.getTypes(), {}, 1);
  fill(made->getRegion(0), ValueRange(operands).drop_front(2).getTypes(), "scf.yield", body);
  return made->getResults();
}

Values Code::repeatWhile(ValueRange initial, function_ref<Value(ValueRange)> test, Body body) {
  mlir::Operation *made = op("scf.while", initial, initial.getTypes(), {}, 2);
  fill(made->getRegion(0), initial.getTypes(), "scf.condition", [&](ValueRange carried) {
    Values operands = {test(carried)};
    llvm::append_range(operands, carried);
    return operands;
  });
  fill(made->getRegion(1), initial.getTypes(), "scf.yield", body);
  return made->getResults();
}

Value Code::search(Value low, Value high, function_ref<Value(Value)> isBefore) {
  auto halve = [&](ValueRange now) {
    Value middle = arith("shrui", {arith("addi", {now[0], now[1]}), index(1)});
    Value isLow = isBefore(middle);
    return Values{select(isLow, arith("addi", {middle, index(1)}), now[0]),
                  select(isLow, now[1], middle)};
  };
  auto isOpen = [&](ValueRange now) { return compare(Test::Less, now[0], now[1]); };
  return repeatWhile({low, high}, isOpen, halve).front();
}

} // namespace tenon::linalg
