#pragma once

#include "support/Error.h"

#include <compare>
#include <concepts>
#include <optional>

namespace tenon {

struct DimNode;
struct Term;

/// Thrown when a coefficient or a value leaves 64 bits.
class DimOverflow : public Error {
public:
  DimOverflow() : Error("a size does not fit in 64 bits") {}
};

/// An exact symbolic integer, in one interned normal form: a polynomial over atoms. Building one
/// uses no facts about its symbols; see `Facts` for those.
class Dim {
public:
  /// Every kind but `Sum` is an atom. A constant is a `Sum` without terms.
  enum class Kind : uint8_t { Sum, Symbol, FloorDiv, Min, Max, Broadcast, Select };

  Dim() : Dim(0) {}
  template <std::integral T> Dim(T value) : node(constantNode(static_cast<int64_t>(value))) {}
  explicit Dim(const DimNode &node) : node(&node) {}

  static Dim symbol(StringRef name);
  /// A symbol that nothing has used yet, named `prefix` and a number.
  static Dim fresh(StringRef prefix);

  Kind kind() const;
  bool isSymbol() const { return kind() == Kind::Symbol; }
  std::optional<int64_t> constant() const;
  /// Of a symbol.
  StringRef name() const;
  /// Of an atom.
  ArrayRef<Dim> operands() const;
  /// Any dim is the sum of its terms and its offset. An atom is its own one term.
  ArrayRef<Term> terms() const;
  int64_t offset() const;
  /// The symbols in it, at any depth, in order.
  ArrayRef<Dim> symbols() const;
  bool mentions(Dim symbol) const { return llvm::is_contained(symbols(), symbol); }
  /// How many atoms it has when written out.
  int64_t complexity() const;

  std::string str() const;

  /// Whether the expressions are the same. To compare values, prove a `Condition`.
  friend bool operator==(Dim a, Dim b) { return a.node == b.node; }
  const DimNode *opaque() const { return node; }

private:
  static const DimNode *constantNode(int64_t value);
  const DimNode *node;
};

/// A coefficient times atoms, which are in order and may repeat.
struct Term {
  int64_t coefficient;
  SmallVector<Dim, 2> factors;

  Dim dim() const;
  bool operator==(const Term &) const = default;
};

using Dims = SmallVector<Dim, 4>;

/// A total order that depends on structure alone, so that output is reproducible.
std::strong_ordering structuralOrder(Dim a, Dim b);

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
Dim product(ArrayRef<Dim> dims);

/// Undefined where `b` is 0: whoever divides requires that it is not.
Dim floorDiv(Dim a, Dim b);
inline Dim ceilDiv(Dim a, Dim b) { return -floorDiv(-a, b); }
/// Has the sign of `b`.
inline Dim mod(Dim a, Dim b) { return a - b * floorDiv(a, b); }
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
inline Dim clamp(Dim value, Dim low, Dim high) { return min(max(value, low), high); }
/// The one that is not 1. Undefined unless `a` and `b` are equal or one is 1.
Dim broadcast(Dim a, Dim b);
/// `test >= 0 ? a : b`.
Dim select(Dim test, Dim a, Dim b);

/// `a = quotient * b + remainder`, as polynomials, with as much as can be in the quotient.
struct Division {
  Dim quotient;
  Dim remainder;
};
Division dividePolynomials(Dim a, Dim b);
/// The largest single term that divides both.
Dim commonFactor(Dim a, Dim b);

/// `dim = slope * atom + rest`, where neither has `atom` as a factor (it may be inside one).
struct Line {
  Dim slope;
  Dim rest;
};
std::optional<Line> lineIn(Dim dim, Dim atom);

/// An atom of the kind of `atom`, over other operands.
Dim withOperands(Dim atom, ArrayRef<Dim> operands);
/// The polynomial `dim` with `replace(atom)` for each of its factors.
Dim mapAtoms(Dim dim, function_ref<Dim(Dim)> replace);

using Substitution = DenseMap<Dim, Dim>;
/// Replaces symbols, all at once.
Dim substitute(Dim dim, const Substitution &substitution);

/// A division by 0 gives 0. Throws `DimOverflow`.
int64_t evaluate(Dim dim, function_ref<int64_t(Dim symbol)> valueOf);

/// Prints the syntax that `parseDim` reads.
raw_ostream &operator<<(raw_ostream &stream, Dim dim);
inline llvm::hash_code hash_value(Dim dim) { return llvm::hash_value(dim.opaque()); }

} // namespace tenon

template <> struct llvm::DenseMapInfo<tenon::Dim> {
  using Pointer = DenseMapInfo<const void *>;
  static tenon::Dim from(const void *pointer) { return std::bit_cast<tenon::Dim>(pointer); }
  static tenon::Dim getEmptyKey() { return from(Pointer::getEmptyKey()); }
  static tenon::Dim getTombstoneKey() { return from(Pointer::getTombstoneKey()); }
  static unsigned getHashValue(tenon::Dim dim) { return Pointer::getHashValue(dim.opaque()); }
  static bool isEqual(tenon::Dim a, tenon::Dim b) { return a == b; }
};
