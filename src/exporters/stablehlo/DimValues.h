#pragma once

#include "dim/Facts.h"
#include "exporters/stablehlo/Code.h"

namespace tenon::stablehlo {

/// The value of each dim, as a tensor of rank 0. It is computed once, in the outermost block that
/// has its symbols, and by arithmetic alone: IREE keeps that on the host, and JAX folds it.
class DimValues {
public:
  explicit DimValues(Code &code) : code(code) {}

  void define(Dim symbol, Value value) { values[symbol] = value; }
  bool isDefined(Dim symbol) const { return values.contains(symbol); }
  /// From now on `known` holds everywhere, and may choose cheaper code.
  void trust(const Facts &known) { facts = &known; }

  Value operator()(Dim dim);
  /// A tensor of rank 1.
  Value vector(ArrayRef<Dim> dims);
  Value sizeOf(Value tensor, int64_t axis);
  /// A boolean.
  Value test(Condition condition);

private:
  Value compute(Dim dim);
  Value sum(Dim dim);
  Value quotient(Dim a, Dim b);
  /// 1 unless `value` is 0.
  Value isNonZero(Value value);
  Value clamped(Value value, int64_t low, int64_t high);

  Code &code;
  const Facts *facts = nullptr;
  DenseMap<Dim, Value> values;
  DenseMap<DimsAttr, Value> vectors;
};

} // namespace tenon::stablehlo
