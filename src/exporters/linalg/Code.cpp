#include "exporters/linalg/Code.h"

#include "core/ir/Dialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace tenon::linalg {

mlir::NamedAttribute Code::segments(ArrayRef<size_t> sizes) {
  return {"operandSegmentSizes", getDenseI32ArrayAttr(SmallVector<int32_t>(sizes))};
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

Value Code::multiplySizes(Value a, Value b) {
  auto flags =
      mlir::arith::IntegerOverflowFlagsAttr::get(context, mlir::arith::IntegerOverflowFlags::nsw);
  return arith("muli", {a, b}, {}, {{"overflowFlags", flags}});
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
  if (matchPattern(test, mlir::m_One()))
    return;
  std::string node = describe(location);
  op("cf.assert", test, {},
     {{"msg", getStringAttr(node + (node.empty() ? "" : ": ") + otherwise.str())}});
}

bool Code::isInKernel() const {
  mlir::Operation *op = getBlock()->getParentOp();
  while (op && op->getName().getDialectNamespace() != "linalg")
    op = op->getParentOp();
  return op != nullptr;
}

/// For a GPU without `i64`, IREE emulates its arithmetic, but not a loop or a branch that yields
/// one. So in a kernel those yield its two halves.
Values Code::halved(ValueRange values) {
  Values halves;
  for (Value value : values) {
    if (!value.getType().isInteger(64) || !isInKernel()) {
      halves.push_back(value);
      continue;
    }
    halves.push_back(arith("trunci", value, getI32Type()));
    halves.push_back(
        arith("trunci", arith("shrui", {value, integer(getI64Type(), 32)}), getI32Type()));
  }
  return halves;
}

Values Code::rejoined(ValueRange halves, mlir::TypeRange types) {
  Values values;
  auto next = halves.begin();
  for (Type type : types) {
    Value value = *next++;
    if (value.getType() != type) {
      Value high = arith("shli", {arith("extui", *next++, type), integer(type, 32)});
      value = arith("ori", {arith("extui", value, type), high});
    }
    values.push_back(value);
  }
  return values;
}

Values Code::branch(Value test, mlir::TypeRange results, Body then, Body otherwise) {
  SmallVector<Type> yielded;
  for (Type type : results)
    type.isInteger(64) && isInKernel() ? yielded.append(2, getI32Type()) : yielded.push_back(type);
  mlir::Operation *choice = op("scf.if", test, yielded, {}, 2);
  fill(choice->getRegion(0), {}, "scf.yield", [&](ValueRange) { return halved(then({})); });
  fill(choice->getRegion(1), {}, "scf.yield", [&](ValueRange) { return halved(otherwise({})); });
  return rejoined(choice->getResults(), results);
}

Values Code::loop(Value count, ValueRange initial, Body body) {
  Values carried = halved(initial);
  Values operands = {index(0), count, index(1)};
  operands.append(carried);
  mlir::Operation *made = op("scf.for", operands, ValueRange(carried).getTypes(), {}, 1);
  fill(made->getRegion(0), ValueRange(operands).drop_front(2).getTypes(), "scf.yield",
       [&](ValueRange now) {
         Values arguments = {now.front()};
         arguments.append(rejoined(now.drop_front(), initial.getTypes()));
         return halved(body(arguments));
       });
  return rejoined(made->getResults(), initial.getTypes());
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
