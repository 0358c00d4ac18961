#include "exporters/linalg/Functions.h"

#include "mlir/IR/Matchers.h"

#include <numbers>

namespace tenon::linalg {
namespace {

unsigned widthOf(Value value) { return value.getType().getIntOrFloatBitWidth(); }

Value mathOp(Code &code, StringRef name, ArrayRef<Value> operands) {
  return code.value(("math." + name).str(), operands, operands[0].getType());
}

Value resizeInteger(Code &code, Value value, Type type, bool isSigned) {
  if (value.getType() == type)
    return value;
  bool shrinks = type.getIntOrFloatBitWidth() < widthOf(value);
  return code.arith(shrinks ? "trunci" : isSigned ? "extsi" : "extui", value, type);
}

Value resizeFloat(Code &code, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (type.getIntOrFloatBitWidth() == widthOf(value))
    value = code.arith("extf", value, code.getF32Type());
  return code.arith(type.getIntOrFloatBitWidth() < widthOf(value) ? "truncf" : "extf", value, type);
}

/// `arith` gives poison for a NaN and for a value out of range.
Value saturate(Code &code, Value real, Type type, bool isSigned) {
  Type wide = widthOf(real) < 32 ? code.getF32Type() : real.getType();
  real = resizeFloat(code, real, wide);
  int bits = static_cast<int>(type.getIntOrFloatBitWidth()) - (isSigned ? 1 : 0);
  Value beyond = code.real(wide, std::ldexp(1, bits));
  Value fits = code.compare(Test::Less, real, beyond);
  Value lowest = code.real(wide, isSigned ? -std::ldexp(1, bits) : 0);
  Value inside = code.arith("maximumf", {code.select(fits, real, code.zero(wide)), lowest});
  Value whole = code.arith(isSigned ? "fptosi" : "fptoui", inside, type);
  return code.select(code.compare(Test::AtMost, beyond, real),
                     code.integer(type, llvm::maxUIntN(bits)), whole);
}

/// Where only the float is demoted, this keeps the sign and the order of the bits.
Value reinterpret(Code &code, Value value, Type type) {
  if (type.getIntOrFloatBitWidth() > widthOf(value))
    return code.arith("extsi", code.arith("bitcast", value, code.getI32Type()), type);
  return code.arith("bitcast", value, type);
}

/// Lanczos's series for g = 7, reflected below one half. `math` has no such op.
Value logGamma(Code &code, Value x) {
  constexpr double coefficients[] = {
      0.99999999999980993,  676.5203681218851,     -1259.1392167224028,
      771.32342877765313,   -176.61502916214059,   12.507343278686905,
      -0.13857109526572012, 9.9843695780195716e-6, 1.5056327351493116e-7};
  auto number = [&](double value) { return code.real(x.getType(), value); };
  auto add = [&](Value a, Value b) { return code.arith("addf", {a, b}); };
  auto sub = [&](Value a, Value b) { return code.arith("subf", {a, b}); };
  auto mul = [&](Value a, Value b) { return code.arith("mulf", {a, b}); };
  auto log = [&](Value a) { return mathOp(code, "log", a); };

  Value isReflected = code.compare(Test::Less, x, number(0.5));
  Value z = code.select(isReflected, code.arith("negf", x), sub(x, number(1)));
  Value series = number(coefficients[0]);
  for (int term : llvm::seq<int>(1, std::size(coefficients)))
    series = add(series, code.arith("divf", {number(coefficients[term]), add(z, number(term))}));
  Value shifted = add(z, number(7.5));
  Value power = sub(mul(add(z, number(0.5)), log(shifted)), shifted);
  Value direct = add(power, log(mul(series, number(std::sqrt(2 * std::numbers::pi)))));

  Value fraction = mathOp(code, "absf", sub(x, mathOp(code, "roundeven", x)));
  Value sine = mathOp(code, "sin", mul(fraction, number(std::numbers::pi)));
  Value reflected = sub(sub(number(std::log(std::numbers::pi)), log(sine)), direct);
  Value magnitude = mathOp(code, "absf", x);
  Value result = code.select(isReflected, reflected, direct);
  return code.select(code.compare(Test::Equal, magnitude, number(INFINITY)), magnitude, result);
}

Value onFloats(Code &code, const Types &types, Function function, ArrayRef<Value> x) {
  constexpr std::pair<Function, llvm::StringLiteral> arithmetic[] = {
      {Function::Add, "addf"}, {Function::Sub, "subf"},     {Function::Mul, "mulf"},
      {Function::Div, "divf"}, {Function::Min, "minimumf"}, {Function::Max, "maximumf"},
      {Function::Neg, "negf"}};
  for (auto [candidate, name] : arithmetic)
    if (candidate == function)
      return code.arith(name, x);

  Type type = x[0].getType();
  Type wide = function == Function::Lgamma ? types.element(DType::F64)
              : widthOf(x[0]) < 32         ? code.getF32Type()
                                           : type;
  Values operands = llvm::map_to_vector<4>(x, [&](Value a) { return resizeFloat(code, a, wide); });
  StringRef name = function == Function::Abs     ? "absf"
                   : function == Function::Pow   ? "powf"
                   : function == Function::Round ? "roundeven"
                                                 : infoOf(function).name;
  Value result = function == Function::Lgamma ? logGamma(code, operands[0])
                 : function == Function::Rem  ? code.arith("remf", operands)
                                              : mathOp(code, name, operands);
  return resizeFloat(code, result, type);
}

/// Long division of an `i64`, in steps that fit an `i32`. For a GPU without `i64`, IREE emulates
/// all of its arithmetic but division, and models divide lengths by strides and block sizes.
Value divideInDigits(Code &code, bool isRemainder, Value a, uint16_t divisor, bool isSigned) {
  Type wide = a.getType();
  Type word = code.getI32Type();
  Value isNegative = code.compare(isSigned ? Test::Less : Test::UnsignedLess, a, code.zero(wide));
  auto withSign = [&](Value x) {
    return code.select(isNegative, code.arith("subi", {code.zero(wide), x}), x);
  };
  Value magnitude = withSign(a);
  Value quotient = code.zero(wide);
  Value rest = code.zero(word);
  for (int place : {32, 16, 0}) {
    Value shift = code.integer(wide, place);
    Value digit = code.arith("trunci", code.arith("shrui", {magnitude, shift}), word);
    if (place < 32)
      digit = code.arith("ori", {code.arith("andi", {digit, code.integer(word, UINT16_MAX)}),
                                 code.arith("shli", {rest, code.integer(word, 16)})});
    Value part = code.arith("divui", {digit, code.integer(word, divisor)});
    rest = code.arith("remui", {digit, code.integer(word, divisor)});
    part = code.arith("shli", {code.arith("extui", part, wide), shift});
    quotient = code.arith("ori", {part, quotient});
  }
  return withSign(isRemainder ? code.arith("extui", rest, wide) : quotient);
}

Value divide(Code &code, bool isRemainder, Value a, Value b, bool isSigned) {
  Type type = a.getType();
  if (llvm::APInt known; type.isInteger(64) && matchPattern(b, mlir::m_ConstantInt(&known)) &&
                         known.ugt(1) && known.ule(UINT16_MAX))
    return divideInDigits(code, isRemainder, a, known.getZExtValue(), isSigned);
  code.require(code.compare(Test::NotEqual, b, code.zero(type)), "an integer is divided by zero");
  if (!isSigned)
    return code.arith(isRemainder ? "remui" : "divui", {a, b});
  // The lowest number by -1 is undefined in `arith`.
  Value isMinusOne = code.compare(Test::Equal, b, code.integer(type, -1));
  Value divisor = code.select(isMinusOne, code.integer(type, 1), b);
  if (isRemainder)
    return code.arith("remsi", {a, divisor});
  return code.select(isMinusOne, code.arith("subi", {code.zero(type), a}),
                     code.arith("divsi", {a, divisor}));
}

/// By squaring. `math.ipowi` has no unsigned form, and divides by zero for a base of 0.
Value power(Code &code, Value base, Value exponent, bool isSigned) {
  Type type = base.getType();
  Value zero = code.zero(type);
  Value one = code.integer(type, 1);
  Value result = code.loop(code.index(widthOf(base)), {one, base, exponent}, [&](ValueRange now) {
    Value isOdd = code.arith("trunci", now[3], code.getI1Type());
    return Values{code.select(isOdd, code.arith("muli", {now[1], now[2]}), now[1]),
                  code.arith("muli", {now[2], now[2]}), code.arith("shrui", {now[3], one})};
  })[0];
  if (!isSigned)
    return result;
  Value isUnit = code.arith("ori", {code.compare(Test::Equal, base, one),
                                    code.compare(Test::Equal, base, code.integer(type, -1))});
  return code.select(code.arith("ori", {code.compare(Test::AtMost, zero, exponent), isUnit}),
                     result, zero);
}

Value shift(Code &code, bool isLeft, Value a, Value count, bool isSigned) {
  Value most = code.integer(a.getType(), widthOf(a) - 1);
  Value shifted = code.arith(isLeft     ? "shli"
                             : isSigned ? "shrsi"
                                        : "shrui",
                             {a, code.arith("minui", {count, most})});
  if (!isLeft && isSigned)
    return shifted;
  return code.select(code.compare(Test::UnsignedAtMost, count, most), shifted,
                     code.zero(a.getType()));
}

Value onIntegers(Code &code, Function function, ArrayRef<Value> x, bool isSigned) {
  Type type = x[0].getType();
  switch (function) {
  case Function::Div:
  case Function::Rem:
    return divide(code, function == Function::Rem, x[0], x[1], isSigned);
  case Function::Pow:
    return power(code, x[0], x[1], isSigned);
  case Function::Min:
    return code.arith(type.isInteger(1) ? "andi" : isSigned ? "minsi" : "minui", x);
  case Function::Max:
    return code.arith(type.isInteger(1) ? "ori" : isSigned ? "maxsi" : "maxui", x);
  case Function::Neg:
    return code.arith("subi", {code.zero(type), x[0]});
  case Function::Abs:
    return isSigned ? code.arith("maxsi", {x[0], code.arith("subi", {code.zero(type), x[0]})})
                    : x[0];
  case Function::Not:
    return code.arith("xori", {x[0], code.integer(type, -1)});
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return shift(code, function == Function::ShiftLeft, x[0], x[1], isSigned);
  default: // add, sub, mul, and, or, xor
    return code.arith((infoOf(function).name + "i").str(), x);
  }
}

} // namespace

Value convertScalar(Code &code, const Types &types, Value value, DType from, DType to) {
  Type type = types.element(to);
  if (to == DType::Bool)
    return code.compare(Test::NotEqual, value, code.zero(value.getType()));
  if (isFloat(from))
    return isFloat(to) ? resizeFloat(code, value, type) : saturate(code, value, type, isSigned(to));
  if (isFloat(to))
    return code.arith(isSigned(from) ? "sitofp" : "uitofp", value, type);
  return resizeInteger(code, value, type, isSigned(from));
}

Value applyFunction(Code &code, const Types &types, Function function, ArrayRef<Value> x,
                    DType dtype, DType result) {
  switch (function) {
  case Function::Convert:
    return convertScalar(code, types, x[0], dtype, result);
  case Function::Bitcast:
    return reinterpret(code, x[0], types.element(result));
  case Function::Select:
    return code.select(x[0], x[1], x[2]);
  case Function::Equal:
    return code.compare(Test::Equal, x[0], x[1]);
  case Function::Less:
    return code.compare(isSigned(dtype) ? Test::Less : Test::UnsignedLess, x[0], x[1]);
  case Function::LessEqual:
    return code.compare(isSigned(dtype) ? Test::AtMost : Test::UnsignedAtMost, x[0], x[1]);
  default:
    return isFloat(dtype) ? onFloats(code, types, function, x)
                          : onIntegers(code, function, x, isSigned(dtype));
  }
}

} // namespace tenon::linalg
