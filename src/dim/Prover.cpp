/// Proofs. Every question comes down to whether a dim is at least 0.

#include "dim/Facts.h"

#include <numeric>

namespace tenon {

using Kind = Dim::Kind;
using Relation = Condition::Relation;

/// Shows `dim >= 0` by intervals, or else by replacing its atoms with their bounds, latest first.
class Prover {
public:
  explicit Prover(const Facts &facts) : facts(facts) {}

  bool show(Dim dim, int factsLeft = 2) {
    Interval values = facts.range(dim);
    if (values.low >= 0)
      return true;
    if (values.high < 0 || --steps < 0 || dim.complexity() > largestGoal)
      return false;
    if (factsLeft > 0 && showFromFacts(dim, 0))
      return true;
    return eliminate(dim, latestAtom(dim), factsLeft) ||
           (factsLeft > 0 && showFromFacts(dim, factsLeft));
  }

private:
  /// Subtracts a known inequality that cancels a term. With `depth` 0, intervals must do the rest.
  bool showFromFacts(Dim dim, int depth) {
    for (const Condition &fact : llvm::reverse(facts.others)) {
      if (fact.relation != Relation::AtMost)
        continue;
      for (const Term &known : fact.right.terms())
        for (const Term &wanted : dim.terms()) {
          if (known.factors != wanted.factors ||
              (known.coefficient < 0) != (wanted.coefficient < 0))
            continue;
          if (--subtractions < 0)
            return false;
          int64_t common = std::gcd(known.coefficient, wanted.coefficient);
          Dim rest = scaled(dim, std::abs(known.coefficient) / common) -
                     fact.right * (std::abs(wanted.coefficient) / common);
          if (depth == 0 ? facts.range(rest).low >= 0 : show(rest, depth - 1))
            return true;
        }
    }
    return false;
  }

  /// For `factor >= 1`, this is at least 0 exactly where `dim` is.
  static Dim scaled(Dim dim, Dim factor) { return dim * factor + factor - 1; }

  Dim latestAtom(Dim dim) const {
    auto rank = [&](Dim atom) { return std::pair(facts.latestIn(atom), atom.complexity()); };
    Dim latest = dim.terms().front().factors.front();
    for (const Term &term : dim.terms())
      for (Dim atom : term.factors)
        if (rank(atom) > rank(latest))
          latest = atom;
    return latest;
  }

  bool eliminate(Dim dim, Dim atom, int factsLeft) {
    std::optional<Line> line = lineIn(dim, atom);
    if (!line)
      return false;
    auto holdsAt = [&](Dim value) { return show(line->slope * value + line->rest, factsLeft); };
    bool rises = show(line->slope, factsLeft);
    bool falls = !rises && show(-line->slope, factsLeft);
    ArrayRef<Dim> operands = atom.operands();

    if (atom.kind() == Kind::FloorDiv && (rises || falls) && show(operands[1], factsLeft)) {
      // a - b + 1 <= b * (a / b) <= a
      Dim b = operands[1];
      Dim bound = rises ? operands[0] - b + 1 : operands[0];
      auto [quotient, remainder] = dividePolynomials(line->slope, b);
      if (show(remainder == 0 ? quotient * bound + line->rest
                              : line->slope * bound + scaled(line->rest, b),
               factsLeft))
        return true;
    }
    if (atom.kind() == Kind::Select && showEachCase(*line, operands, factsLeft))
      return true;
    if (llvm::is_contained({Kind::Min, Kind::Max, Kind::Broadcast}, atom.kind())) {
      // Each is one of its operands; in one direction, min and max are bounded by all of them.
      bool anyWillDo = (atom.kind() == Kind::Max && rises) || (atom.kind() == Kind::Min && falls);
      if (anyWillDo ? llvm::any_of(operands, holdsAt) : llvm::all_of(operands, holdsAt))
        return true;
    }
    // A line is least at one of its ends.
    return (falls || llvm::any_of(boundsOf(atom, /*isLow=*/true), holdsAt)) &&
           (rises || llvm::any_of(boundsOf(atom, /*isLow=*/false), holdsAt));
  }

  bool showEachCase(const Line &line, ArrayRef<Dim> select, int factsLeft) {
    auto holdsGiven = [&](Dim value, Dim given) {
      Dim goal = line.slope * value + line.rest;
      return show(goal, factsLeft) || show(goal - given, factsLeft);
    };
    return holdsGiven(select[1], select[0]) && holdsGiven(select[2], -select[0] - 1);
  }

  Dims boundsOf(Dim atom, bool isLow) const {
    Dims found;
    Facts::Declaration declaration = facts.declarationOf(atom);
    std::optional<Dim> declared = isLow ? declaration.low : declaration.high;
    if (declared && !declared->constant())
      found.push_back(facts.simplify(*declared));
    Interval values = facts.range(atom);
    // The general limit on sizes is too weak to be worth a step.
    if (Interval::Bound end = isLow ? values.low : values.high;
        end > -largestSize / 2 && end < largestSize / 2)
      found.push_back(static_cast<int64_t>(end));
    return found;
  }

  const Facts &facts;
  /// Enough for the indices of a reshape of rank 6; a failed proof stays under a millisecond.
  int steps = 120;
  /// However many facts there are. The latest are tried first.
  int subtractions = 60;
  /// Replacing atoms multiplies terms, and a goal that has grown so is lost.
  static constexpr int64_t largestGoal = 1000;
};

bool Facts::isNonNegative(Dim dim) const {
  if (std::optional<int64_t> value = dim.constant())
    return *value >= 0;
  auto [entry, isNew] = memo->nonNegative.try_emplace(dim, false);
  if (!isNew)
    return entry->second;
  try {
    bool shown = Prover(*this).show(dim);
    return memo->nonNegative[dim] = shown;
  } catch (const DimOverflow &) {
    return false;
  }
}

Proof Facts::prove(Condition condition) const {
  Dim left = condition.left = simplify(condition.left);
  Dim right = condition.right = simplify(condition.right);
  if (left.constant() && right.constant())
    return condition.holdsFor(left.offset(), right.offset()) ? Proof::Yes : Proof::No;
  try {
    switch (condition.relation) {
    case Relation::Equal:
      return proveZero(simplify(left - right));
    case Relation::NotEqual: {
      Proof equal = proveZero(simplify(left - right));
      return equal == Proof::Unknown ? equal : equal == Proof::Yes ? Proof::No : Proof::Yes;
    }
    case Relation::AtMost:
      // Compared without a subtraction, which would overflow for bounds such as INT64_MAX.
      if (range(left).high <= range(right).low)
        return Proof::Yes;
      if (range(left).low > range(right).high)
        return Proof::No;
      if (isNonNegative(simplify(right - left)))
        return Proof::Yes;
      return isNonNegative(simplify(left - right - 1)) ? Proof::No : Proof::Unknown;
    default:
      return proveBroadcast(condition);
    }
  } catch (const DimOverflow &) {
    return Proof::Unknown;
  }
}

Proof Facts::proveZero(Dim dim) const {
  if (dim.constant())
    return dim == 0 ? Proof::Yes : Proof::No;
  int64_t content = 0;
  for (const Term &term : dim.terms())
    content = std::gcd(content, term.coefficient);
  if (dim.offset() % content != 0 || isNonNegative(dim - 1) || isNonNegative(-dim - 1) ||
      llvm::is_contained(others, ne(dim, 0)) || llvm::is_contained(others, ne(-dim, 0)))
    return Proof::No;
  if (isNonNegative(dim) && isNonNegative(-dim))
    return Proof::Yes;
  for (const Condition &fact : others)
    if (fact.relation == Relation::AtMost &&
        llvm::all_of(fact.right.symbols(), [&](Dim symbol) { return dim.mentions(symbol); }) &&
        llvm::is_contained(others, le(0, -fact.right)) &&
        dividePolynomials(dim, fact.right).remainder == 0)
      return Proof::Yes;
  return Proof::Unknown;
}

Proof Facts::proveBroadcast(Condition condition) const {
  auto [relation, a, b] = condition;
  Proof equal = prove(eq(a, b));
  Proof isOne = prove(eq(a, 1));
  if (equal == Proof::Yes || isOne == Proof::Yes || llvm::is_contained(others, broadcastsTo(a, b)))
    return Proof::Yes;
  // A broadcast exists only where its members fit together.
  if (b.kind() == Kind::Broadcast && !a.constant() && broadcast(a, b) == b)
    return Proof::Yes;
  bool fitTogether = llvm::is_contained(others, broadcastable(a, b)) ||
                     llvm::is_contained(others, broadcastable(b, a));
  Proof forward = equal == Proof::No && isOne == Proof::No ? Proof::No : Proof::Unknown;
  if (relation == Relation::BroadcastsTo)
    return fitTogether && simplify(broadcast(a, b)) == b ? Proof::Yes : forward;
  Proof backward = proveBroadcast(broadcastsTo(b, a));
  if (fitTogether || backward == Proof::Yes)
    return Proof::Yes;
  return forward == Proof::No ? backward : Proof::Unknown;
}

Interval Facts::range(Dim dim) const {
  if (dim.kind() != Kind::Sum) {
    auto [entry, isNew] = memo->ranges.try_emplace(dim);
    if (!isNew)
      return entry->second;
    Interval values = rangeOfAtom(dim).meet(bounds.lookup(dim));
    // No value at all, as for the index of an empty loop: any answer is true, and this one is safe.
    values.high = std::max(values.low, values.high);
    return memo->ranges[dim] = values;
  }
  Interval sum = Interval::of(dim.offset());
  for (const Term &term : dim.terms()) {
    Interval values = Interval::of(term.coefficient);
    for (Dim factor : term.factors)
      values = values * range(factor);
    sum = sum + values;
  }
  return sum;
}

Interval Facts::rangeOfAtom(Dim atom) const {
  if (atom.isSymbol()) {
    Declaration declaration = declarationOf(atom);
    return {declaration.low ? range(simplify(*declaration.low)).low : -Interval::infinity,
            declaration.high ? range(simplify(*declaration.high)).high : Interval::infinity};
  }
  ArrayRef<Dim> operands = atom.operands();
  if (atom.kind() == Kind::FloorDiv)
    return floorDiv(range(operands[0]), range(operands[1]));
  if (atom.kind() == Kind::Select)
    return range(operands[1]).join(range(operands[2]));
  Interval values = range(operands[0]);
  for (Dim operand : operands.drop_front()) {
    Interval next = range(operand);
    Interval joined = values.join(next);
    Interval met = values.meet(next);
    values = {atom.kind() == Kind::Max ? met.low : joined.low,
              atom.kind() == Kind::Min ? met.high : joined.high};
  }
  return values;
}

} // namespace tenon
