/// Rules that need facts. Each replaces an atom by a simpler expression of the same value.

#include "dim/Facts.h"

namespace tenon {

using Kind = Dim::Kind;

Dims Facts::simplify(ArrayRef<Dim> dims) const {
  return llvm::map_to_vector<4>(dims, [&](Dim dim) { return simplify(dim); });
}

Dim Facts::simplify(Dim dim) const {
  if (dim.constant())
    return dim;
  // While it is being worked on, an expression stands for itself. That ends any cycle of rules.
  auto [entry, isNew] = memo->simplified.try_emplace(dim, dim);
  if (!isNew)
    return entry->second;

  Dim result = dim;
  try {
    result = dim.kind() == Kind::Sum ? mapAtoms(dim, [&](Dim atom) { return simplify(atom); })
                                     : simplifyAtom(dim);
    for (const Rewrite &rewrite : rewrites) {
      if (rewrite.from.kind() != Kind::Sum || result.complexity() < rewrite.from.complexity())
        continue;
      if (auto [quotient, remainder] = dividePolynomials(result, rewrite.from); quotient != 0)
        result = simplify(quotient * rewrite.to + remainder);
    }
  } catch (const DimOverflow &) { // NOLINT(bugprone-empty-catch): it stays as it is.
  }
  return memo->simplified[dim] = result;
}

Dim Facts::simplifyAtom(Dim atom) const {
  for (const Rewrite &rewrite : rewrites)
    if (rewrite.from == atom)
      return simplify(rewrite.to);
  if (Dim rebuilt = withOperands(atom, simplify(atom.operands())); rebuilt != atom)
    return simplify(rebuilt);
  if (Interval values = range(atom);
      values.isPoint() && values.low == static_cast<int64_t>(values.low))
    return static_cast<int64_t>(values.low);

  ArrayRef<Dim> operands = atom.operands();
  switch (atom.kind()) {
  case Kind::FloorDiv:
    return simplifyQuotient(atom);
  case Kind::Min:
  case Kind::Max:
    return simplifyExtreme(atom);
  case Kind::Broadcast:
    return simplifyBroadcast(atom);
  case Kind::Select:
    if (isNonNegative(operands[0]))
      return operands[1];
    return isNonNegative(-operands[0] - 1) ? operands[2] : atom;
  default:
    return atom;
  }
}

Dim Facts::simplifyQuotient(Dim atom) const {
  Dim a = atom.operands()[0];
  Dim b = atom.operands()[1];
  if (!isNonNegative(b))
    return atom;
  auto isDigit = [&](Dim value, Dim base) {
    return isNonNegative(value) && isNonNegative(base - value - 1);
  };
  if (isDigit(a, b))
    return 0;

  // (g*x + r) / (g*y) = x / y, where 0 <= r < g. This is what composes the indices of reshapes.
  Dims units = {b};
  for (const Term &term : a.terms())
    units.push_back(commonFactor(term.dim(), b));
  for (Dim symbol : a.symbols())
    if (std::optional<Dim> high = declarationOf(symbol).high; high && !high->constant())
      units.push_back(simplify(*high + 1));
  for (Dim unit : units) {
    auto [y, leftOver] = dividePolynomials(b, unit);
    if (unit == 1 || leftOver != 0)
      continue;
    auto [x, r] = dividePolynomials(a, unit);
    if (x != 0 && isDigit(r, unit))
      return simplify(floorDiv(x, y));
  }

  // (x / y) / b = x / (y*b)
  if (a.kind() == Kind::FloorDiv)
    return simplify(floorDiv(a.operands()[0], a.operands()[1] * b));
  return atom;
}

Dim Facts::simplifyExtreme(Dim atom) const {
  // Each comparison is a proof, so their number must not grow as a square.
  constexpr size_t mostRivals = 8;
  Dims kept(atom.operands());
  for (Dim member : atom.operands()) {
    auto beats = [&](Dim other) {
      return other != member &&
             isNonNegative(atom.kind() == Kind::Min ? member - other : other - member);
    };
    if (llvm::any_of(ArrayRef(kept).take_front(mostRivals), beats))
      llvm::erase(kept, member);
  }
  return kept.size() == atom.operands().size() ? atom : simplify(withOperands(atom, kept));
}

Dim Facts::simplifyBroadcast(Dim atom) const {
  Dims kept(atom.operands());
  for (Dim member : atom.operands())
    if (proveZero(member - 1) == Proof::No)
      return member;
  for (auto [relation, member, other] : others)
    if (relation == Condition::Relation::BroadcastsTo && member != other &&
        llvm::is_contained(kept, other))
      llvm::erase(kept, member);
  return kept.size() == atom.operands().size() ? atom : simplify(withOperands(atom, kept));
}

} // namespace tenon
