#pragma once

#include "core/Function.h"
#include "exporters/OpWriter.h"
#include "exporters/Types.h"

namespace tenon::stablehlo {

using namespace exporters;

inline mlir::RankedTensorType tensorTypeOf(Value value) {
  return cast<mlir::RankedTensorType>(value.getType());
}
inline Type elementOf(Value value) { return tensorTypeOf(value).getElementType(); }

/// Writes the ops of StableHLO that need no sizes.
class Code : public OpWriter {
public:
  Code(mlir::Block &entry, const Types &types) : OpWriter(entry), types(types) {}

  /// The op `stablehlo.NAME`.
  Value hlo(StringRef name, ValueRange operands, Type type, Attributes attributes = {}) {
    return value(("stablehlo." + name).str(), operands, type, attributes);
  }
  /// One whose result has the type of its last operand.
  Value pointwise(StringRef name, ArrayRef<Value> operands) {
    return hlo(name, operands, operands.back().getType());
  }
  /// An attribute of StableHLO, from its text.
  mlir::Attribute attribute(StringRef text);
  mlir::NamedAttribute list(StringRef name, ArrayRef<int64_t> numbers) {
    return {name, getDenseI64ArrayAttr(numbers)};
  }
  mlir::NamedAttribute number(StringRef name, int64_t value) {
    return {name, getI64IntegerAttr(value)};
  }

  /// `array` is demoted already. A large one becomes the resource `name`.
  Value constant(const Array &array, StringRef name = "");
  /// Of the type that holds sizes and indices.
  Value integers(ArrayRef<int64_t> shape, ArrayRef<int64_t> numbers);
  Value integer(int64_t number) { return integers({}, number); }
  Type word() const { return types.element(DType::I64); }

  Value convert(Value tensor, Type element);
  /// Changes only which sizes are static.
  Value cast(Value tensor, Type type);
  /// The same tensor, behind an op that IREE's rewrites of StableHLO do not look through.
  Value barrier(Value tensor);
  /// `direction` is `EQ`, `NE`, `LT` or `LE`.
  Value compare(StringRef direction, Value a, Value b);
  /// A function that `prepare` has left, but for a conversion. `dtype` is the last operand's.
  Value apply(Function function, ArrayRef<Value> operands, DType dtype);
  /// An op whose region combines two scalars of `dtype`. Without a `function`, it takes the second.
  Value combining(StringRef name, ValueRange operands, Type type, Attributes attributes,
                  std::optional<Function> function, DType dtype);

  const Types &types;
};

} // namespace tenon::stablehlo
