/// TOSA computes on signed i32, and on i64 only by an extension. So each integer has a range, and
/// one of 64 bits is computed in an i32 wherever that range fits.

#include "exporters/tosa/graph/Functions.h"

namespace tenon::tosa {
namespace {

using enum Function;
using Bound = Interval::Bound;

bool isWithin(Interval inner, Interval outer) {
  return outer.contains(inner.low) && outer.contains(inner.high);
}

Interval negated(Interval x) { return {-x.high, -x.low}; }
Interval aroundZero(Interval x) { return x.join(negated(x)); }

Interval rangeOfBits(Function function, Interval a, Interval b) {
  if (function == And && (a.low >= 0 || b.low >= 0))
    return {0, std::min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
  Bound limit = 1;
  while (!isWithin(a.join(b), {-limit, limit - 1}))
    limit *= 2;
  return {a.low >= 0 && b.low >= 0 ? 0 : -limit, limit - 1};
}

/// Before the result wraps.
Interval rangeOfResult(Function function, Interval a, Interval b) {
  bool isCount = isWithin(b, {0, 63});
  switch (function) {
  case Add:
    return a + b;
  case Sub:
    return a + negated(b);
  case Mul:
    return a * b;
  case Neg:
    return negated(a);
  case Not:
    return negated(a) + Interval::of(-1);
  case Abs:
    return {0, aroundZero(a).high};
  case Min:
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  case Max:
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  case Div:
    return a.low >= 0 && b.low >= 0 ? Interval{0, a.high / std::max<Bound>(b.low, 1)}
                                    : aroundZero(a);
  case Rem:
    return a.join(Interval::of(0)).meet(aroundZero(b));
  case ShiftLeft:
    return isCount ? a * Interval{Bound{1} << b.low, Bound{1} << b.high} : Interval();
  case ShiftRight:
    return Interval{a.low >> (isCount ? b.low : 0), a.high >> (isCount ? b.low : 0)}.join(
        {a.low < 0 ? -1 : 0, 0});
  case And:
  case Or:
  case Xor:
    return rangeOfBits(function, a, b);
  default:
    return {0, 1};
  }
}

Wire shiftedRight(const Wire &x, const Input &count, bool keepsSign) {
  return keepsSign ? elementwise("arithmetic_right_shift", {x, count},
                                 {{"round", x.code->builder.getBoolAttr(false)}})
                   : elementwise("logical_right_shift", {x, count});
}

Wire shifted(Function function, const Wire &x, const Wire &count, bool keepsSign) {
  auto shift = [&](const Wire &by) {
    return function == ShiftLeft ? elementwise("logical_left_shift", {x, by})
                                 : shiftedRight(x, by, keepsSign);
  };
  int64_t last = bitsOf(x.dtype) - 1;
  if (isWithin(count.range, {0, last}))
    return shift(count);
  Wire isInside = (0 <= count) & (count <= last);
  Wire result = shift(choose(isInside, count, last));
  return function == ShiftRight && keepsSign ? result : choose(isInside, result, 0);
}

/// A divisor of 0, or the lowest number by -1, would stop a CPU.
Wire signedQuotient(const Wire &a, Wire b) {
  Interval divisors = b.range;
  if (divisors.contains(0))
    b = choose(isEqual(b, 0), 1, b);
  if (!divisors.contains(-1) || a.range.low > rangeOf(a.dtype).low)
    return elementwise("intdiv", {a, b});
  return choose(isEqual(b, -1), -a, elementwise("intdiv", {a, choose(isEqual(b, -1), 1, b)}));
}

/// Divides half of `a`, which has no top bit, and then corrects the last bit.
Wire unsignedQuotient(const Wire &a, const Wire &b) {
  Wire half = elementwise("intdiv", {shiftedRight(a, 1, false), choose(0 < b, b, 1)});
  Wire even = choose(0 < b, half + half, 0);
  return even + cast(flipSign(b) <= flipSign(a - even * b), a.dtype);
}

Wire compute(Function function, const Wire &a, const Wire &b, bool isSigned) {
  auto ordered = [&](const Wire &x) { return isSigned ? x : flipSign(x); };
  auto quotient = [&] { return isSigned ? signedQuotient(a, b) : unsignedQuotient(a, b); };
  switch (function) {
  case Neg:
    return -a;
  case Not:
    return ~a;
  case Abs:
    return isSigned ? elementwise("abs", {a}) : a;
  case Div:
    return quotient();
  case Rem:
    return a - quotient() * b;
  case Min:
  case Max:
    return ordered(elementwise(function == Min ? "minimum" : "maximum", {ordered(a), ordered(b)}));
  case Equal:
    return isEqual(a, b);
  case Less:
    return ordered(a) < ordered(b);
  case LessEqual:
    return ordered(a) <= ordered(b);
  case ShiftLeft:
  case ShiftRight:
    return shifted(function, a, b, isSigned);
  case And:
  case Or:
  case Xor:
    return elementwise(("bitwise_" + infoOf(function).name).str(), {a, b});
  default:
    return elementwise(infoOf(function).name, {a, b});
  }
}

/// TOSA casts only an i32, so more bits are taken 16 at a time.
Wire toFloat(const Wire &x, bool hasSign, DType dtype) {
  if (fitsWord(x.range))
    return cast(cast(x, DType::I32), dtype);
  auto real = [](const Wire &part) { return cast(cast(part, DType::I32), DType::F32); };
  int64_t place = bitsOf(x.dtype) - 16;
  Wire result = real(shiftedRight(x, place, hasSign));
  while ((place -= 16) >= 0)
    result = result * 65536 + real(shiftedRight(x, place, false) & 65535);
  return cast(result, dtype);
}

Wire toInteger(const Wire &given, DType dtype) {
  auto truncated = [](const Wire &x) {
    return choose(x < 0, elementwise("ceil", {x}), elementwise("floor", {x}));
  };
  Wire x = cast(given, DType::F32);
  x = choose(isEqual(x, x), truncated(x), 0);
  if (isSigned(dtype) && dtype != DType::I64)
    return cast(x, dtype);
  auto [low, high] = rangeOf(dtype);
  if (bytesOf(dtype) < 4)
    return cast(cast(clamp(x, 0, static_cast<double>(high)), DType::I32), storageOf(dtype));

  auto limit = static_cast<double>(high + 1);
  Wire rest = choose(x < limit, clamp(x, static_cast<double>(low), INFINITY), 0);
  Wire result;
  for (int64_t place = bitsOf(dtype) - 16; place >= 0; place -= 16) {
    Wire digit = truncated(rest * std::ldexp(1, static_cast<int>(-place)));
    rest = rest - digit * std::ldexp(1, static_cast<int>(place));
    Wire whole = cast(cast(digit, DType::I32), storageOf(dtype));
    result = result ? elementwise("logical_left_shift", {result, 16}) + whole : whole;
  }
  Array largest = Array::ofIntegers(dtype, {}, static_cast<int64_t>(high));
  return choose(x < limit, result, x.code->filled(Dims(x.rank(), 1), largest));
}

} // namespace

Interval rangeOf(DType dtype) {
  Bound count = Bound{1} << (dtype == DType::Bool ? 1 : 8 * bytesOf(dtype));
  return isSigned(dtype) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Wire widened(const Wire &x, DType dtype) {
  Interval range = x.range.meet(rangeOf(dtype));
  Wire result = fitsWord(range) ? cast(x, DType::I32) : x;
  if (bytesOf(dtype) < 4 && dtype != DType::Bool && range.high > rangeOf(x.dtype).high)
    result = result & static_cast<int64_t>(rangeOf(dtype).high);
  result.range = range;
  return result;
}

Wire wrapped(const Wire &x, Interval range, DType dtype) {
  if (!isWithin(range, rangeOf(dtype)))
    range = rangeOf(dtype);
  Wire result = cast(x, bytesOf(dtype) == 8 && fitsWord(range) ? DType::I32 : storageOf(dtype));
  result.range = range;
  return result;
}

Wire flipSign(const Wire &x) { return x ^ static_cast<double>(rangeOf(x.dtype).low); }

Wire applyToIntegers(Function function, ArrayRef<Wire> operands, DType dtype) {
  Interval a = operands.front().range.meet(rangeOf(dtype));
  Interval b = operands.back().range.meet(rangeOf(dtype));
  Interval range = rangeOfResult(function, a, b);
  if (!isWithin(range, rangeOf(dtype)))
    range = rangeOf(dtype);
  bool isBitwise = llvm::is_contained({And, Or, Xor, Not}, function);
  if (isBitwise && bytesOf(dtype) < 4)
    return wrapped(compute(function, operands.front(), operands.back(), true), range, dtype);

  // The low bits of these results depend only on the low bits of their operands.
  bool isModular = isBitwise || llvm::is_contained({Add, Sub, Mul, Neg}, function);
  bool isWide = bytesOf(dtype) == 8 && !(fitsWord(range) && (isModular || fitsWord(a.join(b))));
  DType working = isWide ? DType::I64 : DType::I32;
  Wire result = compute(function, cast(widened(operands.front(), dtype), working),
                        cast(widened(operands.back(), dtype), working),
                        isSigned(dtype) || isWithin(a.join(b), rangeOf(working)));
  return result.dtype == DType::Bool ? result : wrapped(result, range, dtype);
}

Wire convert(const Wire &x, DType from, DType to) {
  if (from == to || (isFloat(to) && (isFloat(from) || from == DType::Bool)))
    return cast(x, to);
  if (to == DType::Bool)
    return isFloat(from) || x.dtype == DType::I64 ? ~isEqual(x, 0) : cast(x, to);
  if (isFloat(from))
    return wrapped(toInteger(x, to), rangeOf(to), to);
  Wire wide = widened(x, from);
  if (isFloat(to))
    return toFloat(wide, isSigned(from), to);
  Interval range = wide.range;
  if (from == DType::U32 && bytesOf(to) == 8 && !fitsWord(range))
    wide = cast(wide, DType::I64) & UINT32_MAX;
  return wrapped(wide, range, to);
}

} // namespace tenon::tosa
