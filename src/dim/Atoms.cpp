/// The normal form of each atom: rules that hold for all values of the symbols.

#include "dim/NormalForm.h"

#include <numeric>

namespace tenon {
namespace {

using Kind = Dim::Kind;

/// The greatest common divisor of `start` and the coefficients of the terms.
int64_t contentOf(Dim dim, int64_t start) {
  for (const Term &term : dim.terms())
    start = std::gcd(start, term.coefficient);
  return start;
}

Dim floorDivByConstant(Dim a, int64_t divisor) {
  if (divisor < 0)
    return floorDivByConstant(-a, checkedMultiply(divisor, -1));
  if (divisor == 1)
    return a;
  if (std::optional<int64_t> value = a.constant())
    return checkedFloorDivide(*value, divisor);

  // (d*x + r) / d = x + r / d
  SmallVector<Term> whole;
  for (const Term &term : a.terms())
    whole.push_back({term.coefficient / divisor, term.factors});
  Dim quotient = makeSum(std::move(whole), checkedFloorDivide(a.offset(), divisor));
  if (quotient != 0)
    return quotient + floorDivByConstant(a - quotient * divisor, divisor);

  // -x / d = -((x + d - 1) / d)
  if (a.terms().front().coefficient < 0)
    return -floorDivByConstant(divisor - 1 - a, divisor);

  // (g*x + r) / (g*d) = (x + r / g) / d
  if (int64_t common = contentOf(a, divisor); common > 1)
    return floorDivByConstant(floorDivByConstant(a, common), divisor / common);

  // (x / y + r) / d = (x + r*y) / (y*d)
  for (const Term &term : a.terms())
    if (Dim inner = term.factors[0];
        term.coefficient == 1 && term.factors.size() == 1 && inner.kind() == Kind::FloorDiv) {
      Dim y = inner.operands()[1];
      return floorDiv(inner.operands()[0] + (a - inner) * y, y * divisor);
    }
  return makeAtom(Kind::FloorDiv, {a, divisor});
}

Dims membersOf(Kind kind, Dim a, Dim b) {
  Dims members;
  for (Dim dim : {a, b})
    llvm::append_range(members, dim.kind() == kind ? dim.operands() : ArrayRef(dim));
  return members;
}

Dim makeSet(Kind kind, Dims members) {
  sortUnique(members);
  return members.size() == 1 ? members[0] : makeAtom(kind, members);
}

Dim extreme(Kind kind, Dim a, Dim b) {
  // Of members that differ by a constant, one always wins.
  Dims kept;
  for (Dim member : membersOf(kind, a, b)) {
    auto *twin = llvm::find_if(kept, [&](Dim other) { return other.terms() == member.terms(); });
    if (twin == kept.end())
      kept.push_back(member);
    else if ((member.offset() < twin->offset()) == (kind == Kind::Min))
      *twin = member;
  }
  return makeSet(kind, std::move(kept));
}

} // namespace

Dim floorDiv(Dim a, Dim b) {
  if (a == 0 || b == 0)
    return 0;
  if (std::optional<int64_t> divisor = b.constant())
    return floorDivByConstant(a, *divisor);
  if (b.terms().front().coefficient < 0)
    return floorDiv(-a, -b);

  // (b*x + r) / b = x + r / b, where that leaves less to divide.
  auto [quotient, remainder] = dividePolynomials(a, b);
  if (remainder.terms().size() < a.terms().size())
    return quotient + floorDiv(remainder, b);

  // (g*x) / (g*y) = x / y
  if (Dim common = commonFactor(a, b); common != 1)
    return floorDiv(dividePolynomials(a, common).quotient, dividePolynomials(b, common).quotient);
  return makeAtom(Kind::FloorDiv, {a, b});
}

Dim min(Dim a, Dim b) { return extreme(Kind::Min, a, b); }
Dim max(Dim a, Dim b) { return extreme(Kind::Max, a, b); }

Dim broadcast(Dim a, Dim b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  if (a.constant() || b.constant())
    return a.constant() ? a : b;
  return makeSet(Kind::Broadcast, membersOf(Kind::Broadcast, a, b));
}

Dim select(Dim test, Dim a, Dim b) {
  if (std::optional<int64_t> value = test.constant())
    return *value >= 0 ? a : b;
  if (a == b)
    return a;
  if (test.terms().front().coefficient < 0)
    return select(-test - 1, b, a);
  test = floorDiv(test, contentOf(test, 0));

  // A test of a choice between constants is that choice's own test.
  if (ArrayRef<Term> terms = test.terms(); terms.size() == 1 && terms[0].factors.size() == 1)
    if (Dim inner = terms[0].factors[0]; inner.kind() == Kind::Select)
      if (ArrayRef<Dim> parts = inner.operands(); parts[1].constant() && parts[2].constant())
        return select(parts[0], select(parts[1] + test.offset(), a, b),
                      select(parts[2] + test.offset(), a, b));
  return makeAtom(Kind::Select, {test, a, b});
}

Dim withOperands(Dim atom, ArrayRef<Dim> operands) {
  if (operands == atom.operands())
    return atom;
  auto combine = [&](Dim (*pair)(Dim, Dim)) {
    return std::accumulate(operands.begin() + 1, operands.end(), operands[0], pair);
  };
  switch (atom.kind()) {
  case Kind::FloorDiv:
    return combine(floorDiv);
  case Kind::Min:
    return combine(min);
  case Kind::Max:
    return combine(max);
  case Kind::Broadcast:
    return combine(broadcast);
  case Kind::Select:
    return select(operands[0], operands[1], operands[2]);
  default:
    return atom;
  }
}

} // namespace tenon
