#include "dim/NormalForm.h"

#include "llvm/Support/MathExtras.h"

#include <deque>
#include <mutex>

namespace tenon {
namespace {

struct NodeInfo : llvm::DenseMapInfo<const DimNode *> {
  static unsigned getHashValue(const DimNode *node) {
    llvm::hash_code hash = llvm::hash_combine(node->kind, node->name, node->offset,
                                              llvm::hash_combine_range(node->operands));
    if (node->kind == Dim::Kind::Sum)
      for (const Term &term : node->terms)
        hash = llvm::hash_combine(hash, term.coefficient, llvm::hash_combine_range(term.factors));
    return hash;
  }

  static bool isEqual(const DimNode *a, const DimNode *b) {
    auto isMarker = [](const DimNode *node) {
      return node == getEmptyKey() || node == getTombstoneKey();
    };
    if (a == b || isMarker(a) || isMarker(b))
      return a == b;
    return a->kind == b->kind && a->offset == b->offset && a->name == b->name &&
           a->operands == b->operands && (a->kind != Dim::Kind::Sum || a->terms == b->terms);
  }
};

/// Nodes live as long as the process, so a `Dim` needs no context.
class Table {
public:
  static Table &get() {
    static auto *table = new Table;
    return *table;
  }

  const DimNode &intern(DimNode node) {
    std::scoped_lock lock(mutex);
    auto found = index.find(&node);
    return found != index.end() ? **found : add(std::move(node));
  }

  const DimNode &freshSymbol(StringRef prefix) {
    std::scoped_lock lock(mutex);
    DimNode node{Dim::Kind::Symbol};
    do
      node.name = prefix.str() + std::to_string(counters[prefix]++);
    while (index.contains(&node));
    return add(std::move(node));
  }

private:
  const DimNode &add(DimNode fresh) {
    DimNode &node = nodes.emplace_back(std::move(fresh));
    auto include = [&](Dim part) {
      llvm::append_range(node.symbols, part.symbols());
      node.complexity = std::min<int64_t>(node.complexity + part.complexity(), INT32_MAX);
    };
    llvm::for_each(node.operands, include);
    for (const Term &term : node.terms)
      llvm::for_each(term.factors, include);
    sortUnique(node.symbols);
    if (node.kind != Dim::Kind::Sum) {
      node.terms.push_back({1, {Dim(node)}});
      ++node.complexity;
    }
    if (node.kind == Dim::Kind::Symbol)
      node.symbols.push_back(Dim(node));
    index.insert(&node);
    return node;
  }

  std::mutex mutex;
  std::deque<DimNode> nodes;
  DenseSet<const DimNode *, NodeInfo> index;
  llvm::StringMap<int64_t> counters;
};

std::strong_ordering compareLists(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                structuralOrder);
}

/// Higher degrees come first, so the first term of a sum leads it in a division.
std::strong_ordering compareMonomials(const Term &a, const Term &b) {
  if (a.factors.size() != b.factors.size())
    return b.factors.size() <=> a.factors.size();
  return compareLists(a.factors, b.factors);
}

bool precedes(Dim a, Dim b) { return structuralOrder(a, b) < 0; }

/// The terms of a sum come as a few sorted runs, so merging those takes about one pass.
template <typename T> void sortRuns(llvm::MutableArrayRef<T> items, auto isBefore) {
  constexpr int mostRuns = 4;
  T *sorted = std::is_sorted_until(items.begin(), items.end(), isBefore);
  for (int run = 1; sorted != items.end(); ++run) {
    T *next = std::is_sorted_until(sorted, items.end(), isBefore);
    if (run == mostRuns)
      llvm::sort(sorted, next = items.end(), isBefore);
    SmallVector<T> merged;
    std::merge(items.begin(), sorted, sorted, next, std::back_inserter(merged), isBefore);
    sorted = llvm::move(merged, items.begin());
  }
}

} // namespace

const DimNode *Dim::constantNode(int64_t value) {
  auto intern = [](int64_t offset) { return &Table::get().intern({.offset = offset}); };
  static const DimNode *const zero = intern(0);
  static const DimNode *const one = intern(1);
  return value == 0 ? zero : value == 1 ? one : intern(value);
}

Dim Dim::symbol(StringRef name) { return Dim(Table::get().intern({Kind::Symbol, name.str()})); }
Dim Dim::fresh(StringRef prefix) { return Dim(Table::get().freshSymbol(prefix)); }

Dim::Kind Dim::kind() const { return node->kind; }
StringRef Dim::name() const { return node->name; }
ArrayRef<Dim> Dim::operands() const { return node->operands; }
ArrayRef<Term> Dim::terms() const { return node->terms; }
int64_t Dim::offset() const { return node->offset; }
ArrayRef<Dim> Dim::symbols() const { return node->symbols; }
int64_t Dim::complexity() const { return node->complexity; }

std::optional<int64_t> Dim::constant() const {
  return node->terms.empty() ? std::optional(node->offset) : std::nullopt;
}

Dim Term::dim() const { return makeSum({*this}, 0); }

std::strong_ordering structuralOrder(Dim a, Dim b) {
  if (a == b)
    return std::strong_ordering::equal;
  if (a.isSymbol() && b.isSymbol())
    return a.name().compare_numeric(b.name()) <=> 0;
  // Constants go last, as people write them.
  if (a.terms().empty() != b.terms().empty())
    return a.terms().empty() <=> b.terms().empty();
  if (a.kind() != b.kind())
    return a.kind() <=> b.kind();
  if (a.kind() != Dim::Kind::Sum)
    return compareLists(a.operands(), b.operands());
  auto order = std::lexicographical_compare_three_way(
      a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
      [](const Term &x, const Term &y) {
        auto monomials = compareMonomials(x, y);
        return monomials != 0 ? monomials : x.coefficient <=> y.coefficient;
      });
  return order != 0 ? order : a.offset() <=> b.offset();
}

void sortUnique(llvm::SmallVectorImpl<Dim> &dims) {
  sortRuns<Dim>(dims, precedes);
  dims.erase(llvm::unique(dims), dims.end());
}

Dim makeSum(SmallVector<Term> terms, int64_t offset) {
  for (Term &term : terms)
    llvm::sort(term.factors, precedes);
  sortRuns<Term>(terms, [](const Term &a, const Term &b) { return compareMonomials(a, b) < 0; });

  DimNode node{.offset = offset};
  for (Term &term : terms) {
    if (term.factors.empty())
      node.offset = checkedAdd(node.offset, term.coefficient);
    else if (!node.terms.empty() && node.terms.back().factors == term.factors)
      node.terms.back().coefficient = checkedAdd(node.terms.back().coefficient, term.coefficient);
    else
      node.terms.push_back(std::move(term));
  }
  llvm::erase_if(node.terms, [](const Term &term) { return term.coefficient == 0; });
  // So that every coefficient can be negated, and has a magnitude.
  if (llvm::any_of(node.terms, [](const Term &term) { return term.coefficient == INT64_MIN; }))
    throw DimOverflow();

  if (node.offset == 0 && node.terms.size() == 1 && node.terms[0].coefficient == 1 &&
      node.terms[0].factors.size() == 1)
    return node.terms[0].factors[0];
  return Dim(Table::get().intern(std::move(node)));
}

Dim makeAtom(Dim::Kind kind, ArrayRef<Dim> operands) {
  return Dim(Table::get().intern({.kind = kind, .operands = SmallVector<Dim, 0>(operands)}));
}

int64_t checkedAdd(int64_t a, int64_t b) {
  if (llvm::AddOverflow(a, b, a))
    throw DimOverflow();
  return a;
}

int64_t checkedMultiply(int64_t a, int64_t b) {
  if (llvm::MulOverflow(a, b, a))
    throw DimOverflow();
  return a;
}

int64_t checkedFloorDivide(int64_t a, int64_t b) {
  if (b == -1)
    return checkedMultiply(a, -1);
  return b == 0 ? 0 : llvm::divideFloorSigned(a, b);
}

} // namespace tenon
