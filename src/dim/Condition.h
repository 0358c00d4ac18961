#pragma once

#include "dim/Dim.h"

namespace tenon {

/// A statement about two dims.
struct Condition {
  enum class Relation : uint8_t {
    Equal,
    NotEqual,
    AtMost,
    /// They are equal, or one is 1.
    Broadcastable,
    /// They are equal, or the left is 1.
    BroadcastsTo,
  };

  Relation relation;
  Dim left;
  Dim right;

  bool holdsFor(int64_t leftValue, int64_t rightValue) const;
  /// 1 where it holds, and 0 elsewhere.
  Dim indicator() const;
  bool operator==(const Condition &) const = default;
};

inline Condition eq(Dim a, Dim b) { return {Condition::Relation::Equal, a, b}; }
inline Condition ne(Dim a, Dim b) { return {Condition::Relation::NotEqual, a, b}; }
inline Condition le(Dim a, Dim b) { return {Condition::Relation::AtMost, a, b}; }
inline Condition lt(Dim a, Dim b) { return le(a, b - 1); }
inline Condition ge(Dim a, Dim b) { return le(b, a); }
inline Condition gt(Dim a, Dim b) { return le(b + 1, a); }
inline Condition broadcastable(Dim a, Dim b) { return {Condition::Relation::Broadcastable, a, b}; }
inline Condition broadcastsTo(Dim a, Dim b) { return {Condition::Relation::BroadcastsTo, a, b}; }

/// Prints it for people, as `seq <= 512`.
raw_ostream &operator<<(raw_ostream &stream, const Condition &condition);
inline llvm::hash_code hash_value(const Condition &condition) {
  return llvm::hash_combine(condition.relation, condition.left, condition.right);
}

} // namespace tenon
