/// How facts are recorded: as bounds on atoms, as rewrites, or else as they are.

#include "dim/Facts.h"

namespace tenon {

using Kind = Dim::Kind;
using Relation = Condition::Relation;

/// Every proof reads through the facts that are neither bounds nor rewrites.
static constexpr size_t mostOtherFacts = 256;

Facts::Facts() : declarations(std::make_shared<DenseMap<Dim, Declaration>>()) { forget(); }

void Facts::declare(Dim symbol, std::optional<Dim> low, std::optional<Dim> high) {
  int64_t order = declarations->size() + 1;
  declarations->try_emplace(symbol, Declaration{low, high, order});
}

void Facts::declareInput(Dim symbol) {
  declareSize(symbol);
  (*declarations)[symbol].isInput = true;
}

bool Facts::isInput(Dim symbol) const { return declarationOf(symbol).isInput; }

Facts::Declaration Facts::declarationOf(Dim symbol) const { return declarations->lookup(symbol); }

int64_t Facts::latestIn(Dim dim) const {
  int64_t latest = 0;
  for (Dim symbol : dim.symbols())
    latest = std::max(latest, declarationOf(symbol).order);
  return latest;
}

void Facts::assume(Condition condition) {
  if (prove(condition) != Proof::Unknown)
    return;
  if (others.size() > mostOtherFacts) {
    // The oldest fact about a size from data is the least likely to be needed again.
    auto *oldest = llvm::find_if(others, [&](const Condition &fact) {
      auto isInputs = [&](Dim dim) {
        return llvm::all_of(dim.symbols(), [&](Dim symbol) { return isInput(symbol); });
      };
      return !isInputs(fact.left) || !isInputs(fact.right);
    });
    if (oldest < others.end() - mostOtherFacts / 4)
      others.erase(oldest);
  }
  Dim left = simplify(condition.left);
  Dim right = simplify(condition.right);
  try {
    switch (condition.relation) {
    case Relation::Equal:
      return assumeZero(left - right);
    case Relation::NotEqual:
      return assumeNonZero(left - right);
    case Relation::AtMost:
      return assumeNonNegative(right - left);
    case Relation::Broadcastable:
      if (proves(ne(right, 1)))
        return assume(broadcastsTo(left, right));
      if (proves(ne(left, 1)))
        return assume(broadcastsTo(right, left));
      break;
    case Relation::BroadcastsTo:
      if (proves(ne(left, 1)) || right == 1)
        return assume(eq(left, right));
      break;
    }
    others.push_back({condition.relation, left, right});
  } catch (const DimOverflow &) { // NOLINT(bugprone-empty-catch): knowing less is sound.
  }
  forget();
}

void Facts::assumeNonNegative(Dim dim) {
  if (isNonNegative(-dim))
    return assumeZero(dim);
  if (llvm::is_contained(others, ne(dim, 0)) || llvm::is_contained(others, ne(-dim, 0)))
    dim = dim - 1;

  const Term &term = dim.terms().front();
  if (dim.terms().size() > 1 || term.factors.size() > 1) {
    others.push_back(le(0, dim));
    forget();
    // A positive product has no factor of 0.
    if (dim.terms().size() == 1 && dim.offset() < 0)
      for (Dim factor : term.factors)
        assume(ne(factor, 0));
    return;
  }

  Dim atom = term.factors[0];
  bool isLower = term.coefficient > 0;
  Dim bound = isLower ? ceilDiv(-Dim(dim.offset()), term.coefficient)
                      : floorDiv(dim.offset(), -term.coefficient);
  Interval &interval = bounds[atom];
  interval =
      interval.meet(isLower ? Interval{.low = bound.offset()} : Interval{.high = bound.offset()});
  forget();
  boundOperands(atom, bound, isLower);
}

/// Assumes what a bound on `atom` says about its operands.
void Facts::boundOperands(Dim atom, Dim bound, bool isLower) {
  ArrayRef<Dim> operands = atom.operands();
  auto bounded = [&](Dim value) { return isLower ? ge(value, bound) : le(value, bound); };
  if (atom.kind() == (isLower ? Kind::Min : Kind::Max)) {
    for (Dim operand : operands)
      assume(bounded(operand));
  } else if (atom.kind() == Kind::Min || atom.kind() == Kind::Max) {
    Dims candidates(operands);
    llvm::erase_if(candidates, [&](Dim operand) { return prove(bounded(operand)) == Proof::No; });
    if (candidates.size() == 1)
      assume(bounded(candidates.front()));
  } else if (atom.kind() == Kind::FloorDiv && proves(ge(operands[1], 0))) {
    assume(isLower ? ge(operands[0], bound * operands[1])
                   : lt(operands[0], (bound + 1) * operands[1]));
  } else if (atom.kind() == Kind::Select) {
    if (prove(bounded(operands[2])) == Proof::No)
      assume(ge(operands[0], 0));
    else if (prove(bounded(operands[1])) == Proof::No)
      assume(lt(operands[0], 0));
  }
}

void Facts::assumeNonZero(Dim dim) {
  if (isNonNegative(dim))
    return assume(ge(dim, 1));
  if (isNonNegative(-dim))
    return assume(le(dim, -1));
  others.push_back(ne(dim, 0));
  forget();
}

void Facts::assumeZero(Dim dim) {
  // Factors that cannot be 0 say nothing.
  Term common = {1, {}};
  if (Dim factor = commonFactor(dim, dim); !factor.constant())
    common = factor.terms().front();
  else
    common.coefficient = factor.offset();
  llvm::erase_if(common.factors, [&](Dim factor) { return !proves(ne(factor, 0)); });
  dim = dividePolynomials(dim, common.dim()).quotient;
  if (dim.terms().size() == 1)
    if (auto [coefficient, factors] = dim.terms().front(); factors.size() == 1) {
      for (bool isLower : {true, false})
        boundOperands(factors[0], floorDiv(-Dim(dim.offset()), coefficient), isLower);
      dim = simplify(dim);
    }
  if (dim.constant())
    return;

  if (std::optional<Rewrite> rewrite = solve(dim))
    return adopt(*rewrite);
  llvm::append_values(others, le(0, dim), le(0, -dim));
  forget();
}

/// Picks what to replace, given that `zero` is 0. The replacement may mention only symbols that are
/// defined wherever the replaced one is.
std::optional<Facts::Rewrite> Facts::solve(Dim zero) const {
  std::optional<Rewrite> best;
  std::tuple<bool, bool, int64_t> bestRank;
  for (const Term &term : zero.terms()) {
    Dim from = term.coefficient > 0 ? term.dim() : -term.dim();
    Dim to = term.coefficient > 0 ? from - zero : from + zero;
    auto isAvailable = [&](Dim symbol) {
      return isInput(symbol) || declarationOf(symbol).order <= latestIn(from);
    };
    if (!llvm::all_of(to.symbols(), isAvailable))
      continue;
    // A symbol goes for good. Anything else must get smaller, or rewriting might not end.
    if (from.isSymbol() ? to.mentions(from) : to.complexity() >= from.complexity())
      continue;
    if (!from.isSymbol() && llvm::all_of(term.factors, std::mem_fn(&Dim::isSymbol)))
      continue;
    // `total = past + seq` reads better than `past = total - seq`.
    bool isSum = to.offset() >= 0 &&
                 llvm::all_of(to.terms(), [](const Term &part) { return part.coefficient > 0; });
    std::tuple rank(from.isSymbol(), isSum, latestIn(from));
    if (!best || rank > bestRank)
      std::tie(best, bestRank) = std::pair(Rewrite{from, to}, rank);
  }
  return best;
}

/// Whether `atom` occurs in `dim`, at any depth.
static bool contains(Dim dim, Dim atom) {
  if (!llvm::all_of(atom.symbols(), [&](Dim symbol) { return dim.mentions(symbol); }))
    return false;
  return atom.isSymbol() || llvm::any_of(dim.terms(), [&](const Term &term) {
           return llvm::any_of(term.factors, [&](Dim factor) {
             return factor == atom ||
                    llvm::any_of(factor.operands(), [&](Dim part) { return contains(part, atom); });
           });
         });
}

void Facts::adopt(Rewrite rewrite) {
  // What the rewrite may change is said again in the new terms. The rest costs no proof.
  SmallVector<Condition, 0> known;
  auto isTouched = [&](Dim dim) {
    return llvm::all_of(rewrite.from.terms().front().factors,
                        [&](Dim atom) { return contains(dim, atom); });
  };
  llvm::erase_if(others, [&](const Condition &fact) {
    if (!isTouched(fact.left) && !isTouched(fact.right))
      return false;
    known.push_back(fact);
    return true;
  });
  auto addRange = [&](Dim dim, Interval interval) {
    if (interval.low >= -largestSize && interval.low <= largestSize)
      known.push_back(ge(dim, static_cast<int64_t>(interval.low)));
    if (interval.high > -largestSize && interval.high < largestSize)
      known.push_back(le(dim, static_cast<int64_t>(interval.high)));
  };
  addRange(rewrite.from, range(rewrite.from));
  if (rewrite.from.isSymbol()) {
    Dims stale;
    for (auto [atom, interval] : bounds)
      if (atom != rewrite.from && atom.mentions(rewrite.from))
        stale.push_back(atom);
    llvm::sort(stale, [](Dim a, Dim b) { return structuralOrder(a, b) < 0; });
    for (Dim atom : stale) {
      addRange(atom, bounds[atom]);
      bounds.erase(atom);
    }
    llvm::erase_if(rewrites, [&](const Rewrite &old) {
      if (!old.from.mentions(rewrite.from))
        return false;
      known.push_back(eq(old.from, old.to));
      return true;
    });
  }
  rewrites.push_back(rewrite);
  forget();
  for (const Condition &condition : known)
    assume(condition);
}

} // namespace tenon
