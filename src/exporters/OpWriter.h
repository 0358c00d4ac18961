#pragma once

#include "support/Error.h"

#include "mlir/IR/Builders.h"

namespace tenon::exporters {

using mlir::Type;
using mlir::Value;
using mlir::ValueRange;
using Values = SmallVector<Value, 4>;
using Attributes = ArrayRef<mlir::NamedAttribute>;
/// Gives what a block yields, from its arguments.
using Body = function_ref<Values(ValueRange)>;

/// Makes the ops of any dialect by their names.
class OpWriter : public mlir::OpBuilder {
public:
  /// Writes at the end of the first block of a function.
  explicit OpWriter(mlir::Block &entry);

  /// New ops get this location. The messages of assertions quote it.
  mlir::Location location;

  mlir::Operation *op(StringRef name, ValueRange operands, mlir::TypeRange results,
                      Attributes attributes = {}, int regions = 0);
  Value value(StringRef name, ValueRange operands, Type type, Attributes attributes = {}) {
    return op(name, operands, type, attributes)->getResult(0);
  }
  void fill(mlir::Region &region, mlir::TypeRange arguments, StringRef terminator, Body body);

  /// New ops go into `block`, before whichever of its ops is being built, while the result lives.
  [[nodiscard]] InsertionGuard moveOutTo(mlir::Block *block);
  /// The outermost block around the present one in which all of `values` are defined.
  mlir::Block *homeOf(ValueRange values) const;

protected:
  /// The op `name` with `attribute` as its value. Each is made once, at the top of the function.
  Value literal(StringRef name, mlir::TypedAttr attribute);

private:
  mlir::Block &entry;
  DenseMap<mlir::Attribute, Value> literals;
  mlir::Operation *lastLiteral = nullptr;
};

} // namespace tenon::exporters
