#include "cpu/codegen/DimEmitter.h"

namespace tenon::cpu {

Vals DimEmitter::emitAll(ArrayRef<Dim> dims) {
  return llvm::map_to_vector<4>(dims, [&](Dim dim) { return emit(dim); });
}

Val DimEmitter::emit(Dim dim) {
  auto chain = [&](auto pair) {
    Vals operands = emitAll(dim.operands());
    return std::accumulate(operands.begin() + 1, operands.end(), operands.front(), pair);
  };
  switch (dim.kind()) {
  case Dim::Kind::Symbol:
    return valueOfSymbol(dim);
  case Dim::Kind::FloorDiv:
    return emitFloorDiv(dim.operands()[0], dim.operands()[1]);
  case Dim::Kind::Min:
    return chain(atMost<Val>);
  case Dim::Kind::Max:
    return chain(atLeast<Val>);
  case Dim::Kind::Broadcast:
    return chain([](Val a, Val b) { return select(isEqual(a, 1), b, a); });
  case Dim::Kind::Select: {
    Vals operands = emitAll(dim.operands());
    return select(operands[0] >= 0, operands[1], operands[2]);
  }
  case Dim::Kind::Sum:
    break;
  }
  return emitSum(dim);
}

Val DimEmitter::combine(llvm::Instruction::BinaryOps op, Val a, Val b, Dim) {
  return arithmetic(op, op, a, b);
}

Val DimEmitter::emitSum(Dim sum) {
  // Scalar terms are added first, so that they are spread over the lanes once.
  Vals terms;
  for (const Term &term : sum.terms()) {
    Val value = term.coefficient == 1 ? Val() : code.word(term.coefficient);
    for (Val factor : emitAll(term.factors))
      value = value ? combine(llvm::Instruction::Mul, value, factor, sum) : factor;
    terms.push_back(value);
  }
  Val total = sum.offset() == 0 ? Val() : code.word(sum.offset());
  for (bool vectors : {false, true})
    for (Val term : terms)
      if (term.isVector() == vectors)
        total = total ? combine(llvm::Instruction::Add, total, term, sum) : term;
  return total ? total : code.word(0);
}

Val DimEmitter::emitFloorDiv(Dim a, Dim b) {
  Val dividend = emit(a);
  Val divisor = emit(b);
  if (facts.range(b).low < 0) {
    Val isNegative = divisor < 0;
    dividend = select(isNegative, dividend.like(0) - dividend, dividend);
    divisor = select(isNegative, divisor.like(0) - divisor, divisor);
  }
  divisor = atLeast(divisor, 1);
  if (facts.proves(ge(a, 0)) && facts.range(b).low >= 0)
    return quotient(dividend, divisor);
  // For a negative x, floor(x / d) is ~(~x / d).
  Val sign = dividend >> 63;
  return quotient(dividend ^ sign, divisor) ^ sign;
}

Val DimEmitter::emitTest(Condition condition) {
  Val left = emit(condition.left);
  Val right = emit(condition.right);
  if (condition.relation == Condition::Relation::AtMost)
    return left <= right;
  Val equal = isEqual(left, right);
  if (condition.relation == Condition::Relation::Equal)
    return equal;
  if (condition.relation == Condition::Relation::NotEqual)
    return ~equal;
  Val fits = equal | isEqual(left, 1);
  return condition.relation == Condition::Relation::BroadcastsTo ? fits : fits | isEqual(right, 1);
}

} // namespace tenon::cpu
