#include "exporters/tosa/graph/Functions.h"

#include <cmath>

namespace tenon::tosa {
namespace {

using enum Function;

Wire absolute(const Wire &x) { return elementwise("abs", {x}); }

/// `a - b * c` without rounding the product, which is close to `a`. This is Dekker's method.
Wire residual(const Wire &a, const Wire &b, const Wire &c) {
  auto split = [](const Wire &x) {
    Wire spread = x * 4097;
    Wire high = spread - (spread - x);
    return std::pair(high, x - high);
  };
  auto [b1, b2] = split(b);
  auto [c1, c2] = split(c);
  return a - b1 * c1 - b1 * c2 - b2 * c1 - b2 * c2;
}

/// The step is a NaN where an operand is not finite, and `estimate` is then right.
Wire corrected(const Wire &estimate, const Wire &step) {
  return choose(0 < absolute(step), estimate + step, estimate);
}

Wire reciprocal(const Wire &x) {
  if (std::optional<double> value = x.code->uniformValue(x))
    return x.code->filled(x.shape, 1 / *value, x.dtype);
  mlir::Operation *source = x.value.getDefiningOp();
  if (source && source->getName().getStringRef() == "tosa.reciprocal" &&
      source->getOperand(0).getDefiningOp() &&
      source->getOperand(0).getDefiningOp()->getName().getStringRef() == "tosa.rsqrt")
    return x.code->wireOf(source->getOperand(0), x.shape, x.dtype);
  return elementwise("reciprocal", {x});
}

Wire quotient(const Wire &a, const Wire &b, bool isExact) {
  Wire inverse = reciprocal(b);
  if (a.code->uniformValue(a) == 1 && product(a.shape) == 1)
    return inverse;
  int exponent = 0;
  std::optional<double> divisor = b.code->uniformValue(b);
  Wire estimate = a * inverse;
  return !isExact || (divisor && std::abs(std::frexp(*divisor, &exponent)) == 0.5)
             ? estimate
             : corrected(estimate, residual(a, estimate, b) * inverse);
}

Wire root(const Wire &x, bool isExact) {
  Wire inverse = elementwise("rsqrt", {x});
  Wire estimate = elementwise("reciprocal", {inverse});
  return isExact ? corrected(estimate, residual(x, estimate, estimate) * inverse * 0.5) : estimate;
}

/// TOSA's own takes no negative base.
Wire power(const Wire &x, const Wire &y) {
  std::optional<double> exponent = y.code->uniformValue(y);
  if (x.code->uniformValue(x) > 0 || (exponent && *exponent != std::floor(*exponent)))
    return elementwise("pow", {x, y});
  Wire magnitude = elementwise("pow", {absolute(x), y});
  if (exponent && *exponent != 0 && std::fmod(*exponent, 2) == 0)
    return magnitude;
  Wire isWhole = isEqual(elementwise("floor", {y}), y);
  Wire isOdd = isWhole & (elementwise("floor", {y * 0.5}) * 2 < y);
  Wire result = choose(isOdd & ((x < 0) | (reciprocal(x) < 0)), -magnitude, magnitude);
  result = choose((x < 0) & (-INFINITY < x) & ~isWhole, NAN, result);
  return choose(isEqual(y, 0) | isEqual(x, 1), 1, result);
}

/// Compilers for NPUs fuse a clamp into the layer before it.
Wire extreme(Function function, const Wire &a, const Wire &b) {
  for (const auto &[x, bound] : {std::tie(a, b), std::tie(b, a)})
    if (std::optional<double> value = a.code->uniformValue(bound);
        value && std::isfinite(*value) && product(bound.shape) == 1)
      return function == Max ? clamp(x, *value, INFINITY) : clamp(x, -INFINITY, *value);
  return elementwise(function == Max ? "maximum" : "minimum", {a, b});
}

Wire applyToFloats(Function function, const Wire &a, const Wire &b, bool isExact) {
  auto wide = [](const Wire &x) { return cast(x, DType::F32); };
  switch (function) {
  case Div:
    return cast(quotient(wide(a), wide(b), isExact), a.dtype);
  case Sqrt:
    return cast(root(wide(a), isExact), a.dtype);
  case Pow:
    return cast(power(wide(a), wide(b)), a.dtype);
  case Min:
  case Max:
    return extreme(function, a, b);
  case Neg:
    return -a;
  case Equal:
    return isEqual(a, b);
  case Less:
    return a < b;
  case LessEqual:
    return a <= b;
  default:
    return infoOf(function).arity == 1 ? elementwise(infoOf(function).name, {a})
                                       : elementwise(infoOf(function).name, {a, b});
  }
}

Wire applyToBooleans(Function function, const Wire &a, const Wire &b) {
  switch (function) {
  case And:
  case Min:
    return a & b;
  case Or:
  case Max:
    return a | b;
  case Xor:
    return a ^ b;
  case Equal:
    return ~(a ^ b);
  case Less:
    return ~a & b;
  case LessEqual:
    return ~a | b;
  default:
    return ~a;
  }
}

} // namespace

bool isPrimitive(Function function, DType from, DType to) {
  if (function == Bitcast)
    return !isFloat(from) && !isFloat(to);
  if (!isFloat(from))
    return function != Pow;
  return llvm::is_contained({Convert, Select, Add, Sub,   Mul,  Div,       Pow,   Min,
                             Max,     Neg,    Abs, Equal, Less, LessEqual, Floor, Ceil,
                             Sqrt,    Exp,    Log, Tanh,  Erf,  Sin,       Cos},
                            function);
}

Wire apply(Function function, ArrayRef<Wire> operands, DType from, DType to, bool isExact) {
  if (function == Select)
    return choose(operands[0], operands[1], operands[2]);
  if (function == Convert)
    return convert(operands[0], from, to);
  if (function == Bitcast)
    return wrapped(operands[0], operands[0].range.meet(rangeOf(from)), to);
  if (isFloat(from))
    return applyToFloats(function, operands.front(), operands.back(), isExact);
  return from == DType::Bool ? applyToBooleans(function, operands.front(), operands.back())
                             : applyToIntegers(function, operands, from);
}

Wire applyAlong(Function function, const Wire &x, int64_t axis, DType dtype) {
  if (dtype == DType::Bool)
    return reduce(function == Min ? "all" : "any", x, axis);
  StringRef name = function == Add ? "sum" : function == Mul ? "product" : infoOf(function).name;
  if (isFloat(dtype))
    return reduce(name, x, axis);
  Interval range = x.range.meet(rangeOf(dtype));
  Wire wide = widened(x, dtype);
  if (function == Add) {
    range = range * x.code->facts.range(x.shape[axis]).meet({0, INT32_MAX});
    return wrapped(reduce(name, bytesOf(dtype) == 8 ? wrapped(wide, range, dtype) : wide, axis),
                   range, dtype);
  }
  bool flips = range.high > rangeOf(wide.dtype).high;
  Wire result = reduce(name, flips ? flipSign(wide) : wide, axis);
  return wrapped(flips ? flipSign(result) : result, range, dtype);
}

} // namespace tenon::tosa
