/// A small builder of scalar code and control flow, in upstream dialects.

#pragma once

#include "exporters/OpWriter.h"
#include "exporters/Types.h"

#include "mlir/IR/TypeUtilities.h"

namespace tenon::linalg {

using namespace exporters;

inline bool isTensor(Value value) { return isa<mlir::RankedTensorType>(value.getType()); }
inline Type elementOf(Value value) { return mlir::getElementTypeOrSelf(value); }

/// On floats only `NotEqual` holds for a NaN.
enum class Test : uint8_t { Equal, NotEqual, Less, AtMost, UnsignedLess, UnsignedAtMost };

class Code : public OpWriter {
public:
  using OpWriter::OpWriter;

  /// Says how many operands are in each of an op's lists.
  mlir::NamedAttribute segments(ArrayRef<size_t> sizes);

  /// Each is made once, at the top of the function.
  Value constant(mlir::TypedAttr attribute) { return literal("arith.constant", attribute); }
  Value index(int64_t number) { return constant(getIndexAttr(number)); }
  Value integer(Type type, int64_t number);
  Value real(Type type, double number) { return constant(getFloatAttr(type, number)); }
  Value zero(Type type) { return constant(getZeroAttr(type)); }

  /// The op `arith.NAME`, or what it folds to. Its type is by default that of the last operand.
  Value arith(StringRef name, ArrayRef<Value> operands, Type type = {}, Attributes attributes = {});
  /// Has the flag `nsw`, as the products that MLIR derives from a reshape do, so that the two
  /// merge.
  Value multiplySizes(Value a, Value b);
  Value compare(Test test, Value a, Value b);
  Value select(Value test, Value a, Value b) { return arith("select", {test, a, b}); }
  Value toIndex(Value integer) { return arith("index_cast", integer, getIndexType()); }
  void require(Value test, StringRef otherwise);

  Values branch(Value test, mlir::TypeRange results, Body then, Body otherwise);
  /// The body's arguments are the index and the carried values.
  Values loop(Value count, ValueRange initial, Body body);
  /// The first index from `low` up to `high` at which `isBefore` turns false, or else `high`.
  Value search(Value low, Value high, function_ref<Value(Value)> isBefore);
  Values repeatWhile(ValueRange initial, function_ref<Value(ValueRange)> test, Body body);

private:
  bool isInKernel() const;
  Values halved(ValueRange values);
  /// Undoes `halved`, for values that had `types`.
  Values rejoined(ValueRange halves, mlir::TypeRange types);
};

} // namespace tenon::linalg
