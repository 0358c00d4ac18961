#include "dim/Condition.h"

namespace tenon {
namespace {

Dim isAtMost(Dim a, Dim b) { return select(b - a, 1, 0); }
Dim isEqual(Dim a, Dim b) { return min(isAtMost(a, b), isAtMost(b, a)); }

} // namespace

bool Condition::holdsFor(int64_t a, int64_t b) const {
  switch (relation) {
  case Relation::Equal:
    return a == b;
  case Relation::NotEqual:
    return a != b;
  case Relation::AtMost:
    return a <= b;
  case Relation::Broadcastable:
    return a == b || a == 1 || b == 1;
  case Relation::BroadcastsTo:
    return a == b || a == 1;
  }
  return false;
}

Dim Condition::indicator() const {
  switch (relation) {
  case Relation::Equal:
    return isEqual(left, right);
  case Relation::NotEqual:
    return 1 - isEqual(left, right);
  case Relation::AtMost:
    return isAtMost(left, right);
  case Relation::Broadcastable:
    return max(broadcastsTo(left, right).indicator(), isEqual(right, 1));
  case Relation::BroadcastsTo:
    return max(isEqual(left, right), isEqual(left, 1));
  }
  return 0;
}

raw_ostream &operator<<(raw_ostream &stream, const Condition &condition) {
  auto [relation, left, right] = condition;
  switch (relation) {
  case Condition::Relation::Equal:
    return stream << left << " == " << right;
  case Condition::Relation::NotEqual:
    return stream << left << " != " << right;
  case Condition::Relation::AtMost:
    return left.constant() ? stream << right << " >= " << left : stream << left << " <= " << right;
  case Condition::Relation::Broadcastable:
    return stream << left << " and " << right << " are equal, or one is 1";
  case Condition::Relation::BroadcastsTo:
    return stream << left << " is 1 or " << right;
  }
  return stream;
}

} // namespace tenon
