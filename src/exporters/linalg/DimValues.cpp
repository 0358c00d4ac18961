#include "exporters/linalg/DimValues.h"

namespace tenon::linalg {

template <typename Map, typename Predicate> static void eraseKeys(Map &map, Predicate isStale) {
  for (auto entry = map.begin(); entry != map.end(); ++entry)
    if (isStale(entry->first))
      map.erase(entry);
}

void DimValues::define(Dim symbol, Value value) {
  if (values.contains(symbol)) {
    eraseKeys(values, [&](Dim dim) { return dim.mentions(symbol); });
    for (auto &[relation, known] : tests)
      eraseKeys(known, [&](std::pair<Dim, Dim> sides) {
        return sides.first.mentions(symbol) || sides.second.mentions(symbol);
      });
  }
  values[symbol] = value;
}

bool DimValues::isDefined(Dim dim) const {
  return llvm::all_of(dim.symbols(), [&](Dim symbol) { return values.contains(symbol); });
}

Values DimValues::operator()(ArrayRef<Dim> dims) {
  return llvm::map_to_vector<4>(dims, [&](Dim dim) { return (*this)(dim); });
}

Value DimValues::operator()(Dim dim) {
  if (Value known = values.lookup(dim))
    return known;
  if (dim.isSymbol())
    fail<InternalError>("the symbol {0} has no value", dim);
  auto guard = code.moveOutTo(code.homeOf((*this)(dim.symbols())));
  Value value = compute(dim);
  return values[dim] = value;
}

Value DimValues::compute(Dim dim) {
  auto chain = [&](function_ref<Value(Value, Value)> pair) {
    Values operands = (*this)(dim.operands());
    return std::accumulate(operands.begin() + 1, operands.end(), operands.front(), pair);
  };
  switch (dim.kind()) {
  case Dim::Kind::FloorDiv:
    return quotient(dim.operands()[0], dim.operands()[1]);
  case Dim::Kind::Min:
    return chain([&](Value a, Value b) { return code.arith("minsi", {a, b}); });
  case Dim::Kind::Max:
    return chain([&](Value a, Value b) { return code.arith("maxsi", {a, b}); });
  case Dim::Kind::Broadcast:
    return chain([&](Value a, Value b) {
      return code.select(code.compare(Test::Equal, a, code.index(1)), b, a);
    });
  case Dim::Kind::Select: {
    Values choices = (*this)(dim.operands().drop_front());
    return code.select(isNonNegative(dim.operands()[0]), choices[0], choices[1]);
  }
  default:
    return sum(dim);
  }
}

Value DimValues::sum(Dim dim) {
  ArrayRef<Term> terms = dim.terms();
  if (terms.empty())
    return code.index(types.size(dim.offset()));
  if (dim.offset() != 0)
    return code.arith("addi", (*this)({dim - dim.offset(), dim.offset()}));
  if (terms.size() == 1) {
    Term rest = terms.front();
    Dim factor = rest.coefficient == 1 ? rest.factors.pop_back_val()
                                       : Dim(std::exchange(rest.coefficient, 1));
    Values sides = (*this)({rest.dim(), factor});
    return code.multiplySizes(sides[0], sides[1]);
  }
  Value total;
  auto add = [&](StringRef name, Value term) {
    total =
        !total && name == "addi" ? term : code.arith(name, {total ? total : code.index(0), term});
  };
  for (bool isNegative : {false, true})
    for (const Term &term : terms)
      if ((term.coefficient < 0) == isNegative)
        add(isNegative ? "subi" : "addi", (*this)(isNegative ? -term.dim() : term.dim()));
  return total;
}

Value DimValues::quotient(Dim a, Dim b) {
  Value dividend = (*this)(a);
  // It may be computed ahead of the check or the branch that keeps a 0 from it.
  Value divisor = (*this)(b);
  divisor = code.select(test(eq(b, 0)), code.index(1), divisor);
  bool isPlain = facts && facts->proves(ge(a, 0)) && facts->proves(ge(b, 0));
  return code.arith(isPlain ? "divui" : "floordivsi", {dividend, divisor});
}

Value DimValues::isNonNegative(Dim dim) {
  Dim negative = std::max<int64_t>(-std::max(dim.offset(), -INT64_MAX), 0);
  for (const Term &term : dim.terms())
    if (term.coefficient < 0)
      negative = negative - term.dim();
  return test(le(negative, dim + negative));
}

Value DimValues::test(Condition condition) {
  using Relation = Condition::Relation;
  auto [relation, left, right] = condition;
  if (Value known = tests[relation].lookup({left, right}))
    return known;
  Values sides = (*this)({left, right});
  auto guard = code.moveOutTo(code.homeOf(sides));
  Value value;
  if (relation == Relation::BroadcastsTo)
    value = code.arith("ori", {test(eq(left, right)), test(eq(left, 1))});
  else if (relation == Relation::Broadcastable)
    value = code.arith("ori", {test(broadcastsTo(left, right)), test(eq(right, 1))});
  else
    value = code.compare(relation == Relation::AtMost  ? Test::AtMost
                         : relation == Relation::Equal ? Test::Equal
                                                       : Test::NotEqual,
                         sides[0], sides[1]);
  return tests[relation][{left, right}] = value;
}

Value DimValues::truth(Dim dim) {
  auto isFlag = [](Dim part) {
    return part.kind() == Dim::Kind::Select && part.operands()[1] == 1 && part.operands()[2] == 0;
  };
  if (isFlag(dim))
    return isNonNegative(dim.operands()[0]);
  if (dim.kind() != Dim::Kind::Min || !llvm::all_of(dim.operands(), isFlag))
    return test(ne(dim, 0));
  Value all = code.constant(code.getBoolAttr(true));
  for (Dim part : dim.operands())
    all = code.arith("andi", {truth(part), all});
  return all;
}

} // namespace tenon::linalg
