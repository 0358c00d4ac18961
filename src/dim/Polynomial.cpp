/// Ring operations on dims, which treat atoms as opaque.

#include "dim/NormalForm.h"

#include <numeric>

namespace tenon {
namespace {

/// A product of sums has exponentially many terms. This admits twelve padded axes.
constexpr size_t mostTerms = 4096;
constexpr size_t mostFactors = 1024;

/// Whoever can do without a result that overflows can do without this one too.
struct TooManyTerms : DimOverflow {
  const char *what() const noexcept override {
    return "the expression of a size is above the limit of 4096 terms, or of 1024 factors in one; "
           "fix some dims with --shape";
  }
};

/// The terms with the offset as a last one.
SmallVector<Term> allTerms(Dim dim) {
  SmallVector<Term> terms(dim.terms());
  if (dim.offset() != 0)
    terms.push_back({dim.offset(), {}});
  return terms;
}

std::optional<Term> divideTerm(Term term, const Term &divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0)
    return std::nullopt;
  term.coefficient = checkedFloorDivide(term.coefficient, divisor.coefficient);
  for (Dim factor : divisor.factors) {
    auto *found = llvm::find(term.factors, factor);
    if (found == term.factors.end())
      return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

} // namespace

Dim operator+(Dim a, Dim b) {
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  SmallVector<Term> terms(a.terms());
  llvm::append_range(terms, b.terms());
  return makeSum(std::move(terms), checkedAdd(a.offset(), b.offset()));
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a == b ? Dim(0) : a + -b; }

Dim operator*(Dim a, Dim b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  SmallVector<Term> terms;
  SmallVector<Term> right = allTerms(b);
  SmallVector<Term> left = allTerms(a);
  if (left.size() > 1 && right.size() > 1 && left.size() * right.size() > mostTerms)
    throw TooManyTerms();
  for (const Term &x : left)
    for (const Term &y : right) {
      terms.push_back({checkedMultiply(x.coefficient, y.coefficient), x.factors});
      llvm::append_range(terms.back().factors, y.factors);
      if (terms.back().factors.size() > mostFactors)
        throw TooManyTerms();
    }
  return makeSum(std::move(terms), 0);
}

Dim product(ArrayRef<Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), [](Dim a, Dim b) { return a * b; });
}

Division dividePolynomials(Dim a, Dim b) {
  if (b == 0)
    return {0, a};
  Term leading = allTerms(b).front();
  Division result{0, a};
  // Each step trades one term for lower ones, so this ends.
  for (;;) {
    SmallVector<Term> parts;
    for (const Term &term : allTerms(result.remainder))
      if (std::optional<Term> part = divideTerm(term, leading))
        parts.push_back(*part);
    if (parts.empty())
      return result;
    Dim step = makeSum(std::move(parts), 0);
    result = {result.quotient + step, result.remainder - step * b};
  }
}

Dim commonFactor(Dim a, Dim b) {
  SmallVector<Term> terms = allTerms(a);
  llvm::append_range(terms, allTerms(b));
  if (terms.empty() || a.offset() == INT64_MIN || b.offset() == INT64_MIN)
    return 1;
  Term common = terms.front();
  for (Term &term : terms) {
    common.coefficient = std::gcd(common.coefficient, term.coefficient);
    llvm::erase_if(common.factors, [&](Dim factor) {
      auto *found = llvm::find(term.factors, factor);
      if (found == term.factors.end())
        return true;
      term.factors.erase(found);
      return false;
    });
  }
  return common.dim();
}

std::optional<Line> lineIn(Dim dim, Dim atom) {
  SmallVector<Term> slope;
  SmallVector<Term> rest;
  for (Term term : dim.terms()) {
    int64_t degree = llvm::count(term.factors, atom);
    if (degree > 1)
      return std::nullopt;
    llvm::erase(term.factors, atom);
    (degree == 1 ? slope : rest).push_back(std::move(term));
  }
  return Line{makeSum(std::move(slope), 0), makeSum(std::move(rest), dim.offset())};
}

Dim mapAtoms(Dim dim, function_ref<Dim(Dim)> replace) {
  SmallVector<Term> terms;
  bool changed = false;
  for (const Term &term : dim.terms()) {
    Dims factors = llvm::map_to_vector<4>(term.factors, replace);
    if (llvm::equal(factors, term.factors)) {
      terms.push_back(term);
      continue;
    }
    changed = true;
    llvm::append_range(terms, allTerms(product(factors) * term.coefficient));
  }
  return changed ? makeSum(std::move(terms), dim.offset()) : dim;
}

} // namespace tenon
