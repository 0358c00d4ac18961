#include "dim/NormalForm.h"

namespace tenon {

Dim substitute(Dim dim, const Substitution &substitution) {
  if (llvm::none_of(dim.symbols(), [&](Dim symbol) { return substitution.contains(symbol); }))
    return dim;
  if (dim.isSymbol())
    return substitution.at(dim);
  auto recurse = [&](Dim part) { return substitute(part, substitution); };
  if (dim.kind() == Dim::Kind::Sum)
    return mapAtoms(dim, recurse);
  return withOperands(dim, llvm::map_to_vector<4>(dim.operands(), recurse));
}

int64_t evaluate(Dim dim, function_ref<int64_t(Dim)> valueOf) {
  auto operand = [&](size_t index) { return evaluate(dim.operands()[index], valueOf); };
  auto combine = [&](auto pair) {
    int64_t result = operand(0);
    for (size_t index = 1; index < dim.operands().size(); ++index)
      result = pair(result, operand(index));
    return result;
  };
  switch (dim.kind()) {
  case Dim::Kind::Symbol:
    return valueOf(dim);
  case Dim::Kind::FloorDiv:
    return combine(checkedFloorDivide);
  case Dim::Kind::Min:
    return combine([](int64_t a, int64_t b) { return std::min(a, b); });
  case Dim::Kind::Max:
    return combine([](int64_t a, int64_t b) { return std::max(a, b); });
  case Dim::Kind::Broadcast:
    return combine([](int64_t a, int64_t b) { return a == 1 ? b : a; });
  case Dim::Kind::Select:
    return operand(operand(0) >= 0 ? 1 : 2);
  case Dim::Kind::Sum:
    break;
  }
  int64_t sum = dim.offset();
  for (const Term &term : dim.terms()) {
    int64_t value = term.coefficient;
    for (Dim factor : term.factors)
      value = checkedMultiply(value, evaluate(factor, valueOf));
    sum = checkedAdd(sum, value);
  }
  return sum;
}

} // namespace tenon
