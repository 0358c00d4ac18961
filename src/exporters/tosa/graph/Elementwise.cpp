#include "exporters/tosa/graph/Ops.h"
#include "interpreter/arrays/Arrays.h"

namespace tenon::tosa {
namespace {

/// Gives the numbers among `operands` a type, and widens any i32 that stands beside an i64.
Wires typed(ArrayRef<Input> operands, const Wire &other = {}) {
  const Wire *like = nullptr;
  for (const Input &operand : operands)
    if (operand.wire && (!like || operand.wire.dtype == DType::I64))
      like = &operand.wire;
  like = like ? like : &other;
  Wires wires;
  for (const Input &operand : operands)
    wires.push_back(operand.wire
                        ? cast(operand.wire, like->dtype)
                        : like->code->filled(Dims(like->rank(), 1), operand.number, like->dtype));
  return wires;
}

Wire broadcasting(StringRef name, ArrayRef<Wire> operands, DType dtype,
                  Attributes attributes = {}) {
  Code &code = *operands.front().code;
  Dims shape = operands.front().shape;
  SmallVector<mlir::Value> values;
  for (const Wire &operand : operands) {
    values.push_back(operand.value);
    for (auto [size, own] : llvm::zip_equal(shape, operand.shape))
      if (size == 1 || (own != 1 && own.constant()))
        size = own;
  }
  if (name == "mul")
    values.push_back(code.filled(Dim(1), 0, DType::I8).value);
  if (name == "negate")
    values.append(2, code.filled(Dim(1), 0, dtype).value);
  return code.op(name, values, shape, dtype, attributes);
}

Wire onBits(StringRef name, ArrayRef<Input> operands) {
  bool isBool = operands.front().wire.dtype == DType::Bool;
  return elementwise(((isBool ? "logical_" : "bitwise_") + name).str(), operands);
}

/// The dtype that a cast has to pass through, if TOSA has none between these.
std::optional<DType> stepBetween(DType from, DType to) {
  if ((from == DType::I64) != (to == DType::I64) && from != DType::I32 && to != DType::I32)
    return DType::I32;
  if (isHalf(from) && isHalf(to))
    return DType::F32;
  return from == DType::Bool && isFloat(to) ? std::optional(DType::I8) : std::nullopt;
}

} // namespace

Wire elementwise(StringRef name, ArrayRef<Input> operands, Attributes attributes) {
  Wires wires = typed(operands);
  return broadcasting(name, wires, wires.front().dtype, attributes);
}

Wire comparison(StringRef name, const Input &a, const Input &b) {
  return broadcasting(name, typed({a, b}), DType::Bool);
}

Wire choose(const Wire &test, const Input &a, const Input &b) {
  Wires choices = typed({a, b});
  Wire result = broadcasting("select", {test, choices[0], choices[1]}, choices[0].dtype);
  result.range = choices[0].range.join(choices[1].range);
  return result;
}

Wire cast(const Wire &x, DType dtype) {
  if (x.dtype == dtype)
    return x;
  Code &code = *x.code;
  const Array *known = code.elementsOf(x);
  Wire result;
  if (known && known->count() == 1 && dtype == DType::I64 && isInteger(x.dtype)) {
    // `Code::filled` would narrow it again.
    auto type = exporters::tensorType(x.shape, code.builder.getI64Type());
    result = code.op("const", {}, x.shape, dtype,
                     {{"values", mlir::DenseElementsAttr::get(type, known->integer(0))}});
  } else if (known && known->count() == 1 && (!isFloat(x.dtype) || isFloat(dtype))) {
    result = code.filled(x.shape, arrays::convert(*known, dtype));
  } else if (std::optional<DType> step = stepBetween(x.dtype, dtype)) {
    result = cast(cast(x, *step), dtype);
  } else if (mlir::Operation *source = x.value.getDefiningOp();
             x.dtype == DType::I64 && source && source->getName().getStringRef() == "tosa.cast") {
    result = code.wireOf(source->getOperand(0), x.shape, dtype);
  } else {
    result = code.op("cast", x.value, x.shape, dtype);
  }
  result.range = x.dtype == DType::Bool ? Interval{0, 1} : x.range;
  return result;
}

Wire clamp(const Wire &x, double low, double high) {
  auto bound = [&](double value) {
    return x.code->types.scalar(Array::ofReals(x.dtype, {}, value));
  };
  return elementwise("clamp", {x}, {{"min_val", bound(low)}, {"max_val", bound(high)}});
}

Wire operator-(const Wire &x) { return isFloat(x.dtype) ? elementwise("negate", {x}) : 0 - x; }
Wire operator&(const Wire &a, const Input &b) { return onBits("and", {a, b}); }
Wire operator|(const Wire &a, const Input &b) { return onBits("or", {a, b}); }
Wire operator^(const Wire &a, const Input &b) { return onBits("xor", {a, b}); }
Wire operator~(const Wire &x) { return onBits("not", {x}); }

} // namespace tenon::tosa
