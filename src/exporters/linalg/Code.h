/// A small builder of scalar code and control flow, in upstream dialects.

#pragma once

#include "exporters/Types.h"
#include "support/Error.h"

#include "mlir/IR/Builders.h"

namespace tenon::linalg {

using namespace exporters;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;
using Values = SmallVector<Value, 4>;
using Attributes = ArrayRef<mlir::NamedAttribute>;
/// Gives what a block yields, from its arguments.
using Body = function_ref<Values(ValueRange)>;

/// On floats only `NotEqual` holds for a NaN.
enum class Test : uint8_t { Equal, NotEqual, Less, AtMost, UnsignedLess, UnsignedAtMost };

class Code : public mlir::OpBuilder {
public:
  /// Writes at the end of the first block of a function.
  explicit Code(mlir::Block &entry);

  /// New ops get this location. The messages of assertions quote it.
  mlir::Location location;

  mlir::Operation *op(StringRef name, ValueRange operands, mlir::TypeRange results,
                      Attributes attributes = {}, int regions = 0);
  Value value(StringRef name, ValueRange operands, Type type, Attributes attributes = {}) {
    return op(name, operands, type, attributes)->getResult(0);
  }
  /// Says how many operands are in each of an op's lists.
  mlir::NamedAttribute segments(ArrayRef<size_t> sizes);
  void fill(mlir::Region &region, mlir::TypeRange arguments, StringRef terminator, Body body);

  /// New ops go into `block`, before whichever of its ops is being built, while the result lives.
  [[nodiscard]] InsertionGuard moveOutTo(mlir::Block *block);
  /// The outermost block around the present one in which all of `values` are defined.
  mlir::Block *homeOf(ValueRange values) const;

  /// Each is made once, at the top of the function.
  Value constant(mlir::TypedAttr attribute);
  Value index(int64_t number) { return constant(getIndexAttr(number)); }
  Value integer(Type type, int64_t number);
  Value real(Type type, double number) { return constant(getFloatAttr(type, number)); }
  Value zero(Type type) { return constant(getZeroAttr(type)); }

  /// The op `arith.NAME`, or what it folds to. Its type is by default that of the last operand.
  Value arith(StringRef name, ArrayRef<Value> operands, Type type = {}, Attributes attributes = {});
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
  mlir::Block &entry;
  DenseMap<mlir::Attribute, Value> constants;
  mlir::Operation *lastConstant = nullptr;
};

} // namespace tenon::linalg
