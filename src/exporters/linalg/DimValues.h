#pragma once

#include "dim/Facts.h"
#include "exporters/Types.h"
#include "exporters/linalg/Code.h"

namespace tenon::linalg {

/// The `index` value of each dim. It is computed once, in the outermost block that has its symbols.
class DimValues {
public:
  DimValues(Code &code, const Types &types) : code(code), types(types) {}

  /// A body that is lowered twice defines its symbols twice, which drops what was made of them.
  void define(Dim symbol, Value value);
  bool isDefined(Dim dim) const;
  /// From now on `known` holds everywhere, and may choose cheaper code.
  void trust(const Facts &known) { facts = &known; }

  Value operator()(Dim dim);
  Values operator()(ArrayRef<Dim> dims);
  /// An `i1`.
  Value test(Condition condition);
  /// An `i1`, for a dim that is 0 or 1.
  Value truth(Dim dim);

private:
  Value compute(Dim dim);
  Value sum(Dim dim);
  Value quotient(Dim a, Dim b);
  Value isNonNegative(Dim dim);

  Code &code;
  const Types &types;
  const Facts *facts = nullptr;
  DenseMap<Dim, Value> values;
  DenseMap<Condition::Relation, DenseMap<std::pair<Dim, Dim>, Value>> tests;
};

} // namespace tenon::linalg
