#include "exporters/stablehlo/Code.h"

#include "core/builder/Carry.h"

namespace tenon::stablehlo {

static StringRef opFor(Function function, DType dtype) {
  using enum Function;
  switch (function) {
  case Sub:
    return "subtract";
  case Mul:
    return "multiply";
  case Div:
    return "divide";
  case Rem:
    return "remainder";
  case Pow:
    return "power";
  case Min:
    return dtype == DType::Bool ? "and" : "minimum";
  case Max:
    return dtype == DType::Bool ? "or" : "maximum";
  case Neg:
    return "negate";
  case ShiftRight:
    return isSigned(dtype) ? "shift_right_arithmetic" : "shift_right_logical";
  case Round:
    return "round_nearest_even";
  case Exp:
    return "exponential";
  case Expm1:
    return "exponential_minus_one";
  case Log1p:
    return "log_plus_one";
  case Sin:
    return "sine";
  case Cos:
    return "cosine";
  default:
    return infoOf(function).name;
  }
}

mlir::Attribute Code::attribute(StringRef text) {
  return mlir::OpaqueAttr::get(getStringAttr("stablehlo"), text, getNoneType());
}

Value Code::constant(const Array &array, StringRef name) {
  if (array.count() <= largestInline)
    return literal("stablehlo.constant", types.dense(array));
  if (array.dtype() != DType::Bool)
    return literal("stablehlo.constant", types.resource(array, name));
  // Readers do not agree on how `i1` is packed.
  return convert(constant(array.viewed(DType::U8, array.shape()), name), getI1Type());
}

Value Code::integers(ArrayRef<int64_t> shape, ArrayRef<int64_t> numbers) {
  auto sizes = llvm::map_to_vector(numbers, [&](int64_t number) { return types.size(number); });
  return literal("stablehlo.constant",
                 types.dense(Array::ofIntegers(types.demoted(DType::I64), shape, sizes)));
}

Value Code::convert(Value tensor, Type element) {
  mlir::RankedTensorType type = tensorTypeOf(tensor);
  if (type.getElementType() == element)
    return tensor;
  // IREE 3.14 cannot convert a size to an unsigned type.
  if (element.isUnsignedInteger() && type.getElementType().isSignlessInteger() &&
      type.getRank() <= 1)
    return hlo("bitcast_convert", convert(tensor, getIntegerType(element.getIntOrFloatBitWidth())),
               type.clone(element));
  return hlo("convert", tensor, type.clone(element));
}

Value Code::cast(Value tensor, Type type) {
  if (tensor.getType() == type)
    return tensor;
  // IREE 3.14 would give this type to the op before, which may need a static one.
  return hlo("convert",
             tensor.getDefiningOp() && tensorTypeOf(tensor).hasStaticShape() ? barrier(tensor)
                                                                             : tensor,
             type);
}

/// IREE 3.14 mishandles an `optimization_barrier` whose sizes are dynamic, or that a branch yields.
Value Code::barrier(Value tensor) {
  mlir::RankedTensorType type = tensorTypeOf(tensor);
  if (!type.hasStaticShape())
    return pointwise("maximum", {tensor, tensor});
  return hlo("slice", tensor, type,
             {list("start_indices", Sizes(type.getRank(), 0)),
              list("limit_indices", type.getShape()), list("strides", Sizes(type.getRank(), 1))});
}

Value Code::compare(StringRef direction, Value a, Value b) {
  Type element = elementOf(a);
  StringRef order = isa<mlir::FloatType>(element)                         ? "FLOAT"
                    : element.isUnsignedInteger() || element.isInteger(1) ? "UNSIGNED"
                                                                          : "SIGNED";
  return hlo("compare", {a, b}, tensorTypeOf(a).clone(getI1Type()),
             {{"comparison_direction", attribute("comparison_direction " + direction.str())},
              {"compare_type", attribute("comparison_type " + order.str())}});
}

Value Code::apply(Function function, ArrayRef<Value> x, DType dtype) {
  switch (function) {
  case Function::Equal:
    return compare("EQ", x[0], x[1]);
  case Function::Less:
    return compare("LT", x[0], x[1]);
  case Function::LessEqual:
    return compare("LE", x[0], x[1]);
  default:
    return pointwise(opFor(function, dtype), x);
  }
}

Value Code::combining(StringRef name, ValueRange operands, Type type, Attributes attributes,
                      std::optional<Function> function, DType dtype) {
  mlir::Operation *made = op(("stablehlo." + name).str(), operands, type, attributes, 1);
  Type scalar = tensorType({}, types.element(dtype));
  fill(made->getRegion(0), {scalar, scalar}, "stablehlo.return", [&](ValueRange x) {
    return Values{function ? apply(*function, {x[0], x[1]}, dtype) : x[1]};
  });
  return made->getResult(0);
}

} // namespace tenon::stablehlo
