#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Elements.h"

namespace tenon::arrays {
namespace {

/// Applies scalar functions to operands that hold `T`. A result is cast to `T`.
template <typename T> struct Operands {
  ArrayRef<Array> arrays;

  template <typename Scalar> Array unary(Scalar function) const {
    return mapElements<T>(arrays[0], arrays[0].dtype(),
                          [function](T a) { return static_cast<T>(function(a)); });
  }
  template <typename Scalar> Array binary(Scalar function) const {
    return zip<T>(arrays[0].dtype(), function);
  }
  template <typename Scalar> Array compare(Scalar function) const {
    return zip<uint8_t>(DType::Bool, function);
  }

  template <typename Result, typename Scalar> Array zip(DType dtype, Scalar function) const {
    const char *a = arrays[0].data(), *b = arrays[1].data();
    return tabulate(dtype, arrays[0].shape(), [=](int64_t index) {
      return static_cast<Result>(function(readElement<T>(a, index), readElement<T>(b, index)));
    });
  }
};

using RealFunction = double (*)(double);

/// The C library's function of one argument. In double, its f32 result is as good as exact.
RealFunction libraryFunction(Function function) {
  static const std::pair<Function, RealFunction> functions[] = {
      {Function::Floor, std::floor}, {Function::Ceil, std::ceil},
      {Function::Trunc, std::trunc}, {Function::Round, std::nearbyint},
      {Function::Sqrt, std::sqrt},   {Function::Exp, std::exp},
      {Function::Log, std::log},     {Function::Tanh, std::tanh},
      {Function::Erf, std::erf},     {Function::Expm1, std::expm1},
      {Function::Log1p, std::log1p}, {Function::Sin, std::sin},
      {Function::Cos, std::cos},     {Function::Tan, std::tan},
      {Function::Asin, std::asin},   {Function::Acos, std::acos},
      {Function::Atan, std::atan},   {Function::Sinh, std::sinh},
      {Function::Cosh, std::cosh},   {Function::Asinh, std::asinh},
      {Function::Acosh, std::acosh}, {Function::Atanh, std::atanh},
      {Function::Erfc, std::erfc},   {Function::Lgamma, std::lgamma},
  };
  for (auto [known, implementation] : functions)
    if (known == function)
      return implementation;
  fail<InternalError>("{0} is not defined on floats", infoOf(function).name);
}

template <std::floating_point T> Array arithmetic(Function function, Operands<T> x) {
  switch (function) {
  case Function::Add:
    return x.binary(std::plus());
  case Function::Sub:
    return x.binary(std::minus());
  case Function::Mul:
    return x.binary(std::multiplies());
  case Function::Div:
    return x.binary(std::divides());
  case Function::Rem:
    return x.binary([](double a, double b) { return std::fmod(a, b); });
  case Function::Pow:
    return x.binary([](double a, double b) { return std::pow(a, b); });
  case Function::Atan2:
    return x.binary([](double a, double b) { return std::atan2(a, b); });
  case Function::Neg:
    return x.unary(std::negate());
  case Function::Abs:
    return x.unary([](T a) { return std::abs(a); });
  default:
    return x.unary(libraryFunction(function));
  }
}

/// Holds any integer element, and the quotient of any two.
using Wide = __int128;

Wide checkedDivisor(Wide divisor) {
  check(divisor != 0, "an integer is divided by 0");
  return divisor;
}

uint64_t power(Wide base, Wide exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  // A negative exponent keeps its parity in these bits, which is all that 1 and -1 need.
  uint64_t result = 1, square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square)
    if (bits & 1)
      result *= square;
  return result;
}

/// Computes in `uint64_t` where a result may wrap.
template <std::integral T> Array arithmetic(Function function, Operands<T> x) {
  constexpr int width = sizeof(T) * 8;
  auto places = [](Wide count) { return count < 0 || count > width ? width : int(count); };
  switch (function) {
  case Function::Add:
    return x.binary(std::plus<uint64_t>());
  case Function::Sub:
    return x.binary(std::minus<uint64_t>());
  case Function::Mul:
    return x.binary(std::multiplies<uint64_t>());
  case Function::Div:
    return x.binary([](Wide a, Wide b) { return a / checkedDivisor(b); });
  case Function::Rem:
    return x.binary([](Wide a, Wide b) { return a % checkedDivisor(b); });
  case Function::Pow:
    return x.binary(power);
  case Function::Neg:
    return x.unary(std::negate<uint64_t>());
  case Function::Abs:
    return x.unary([](Wide a) { return a < 0 ? -a : a; });
  case Function::And:
    return x.binary(std::bit_and());
  case Function::Or:
    return x.binary(std::bit_or());
  case Function::Xor:
    return x.binary(std::bit_xor());
  case Function::Not:
    return x.arrays[0].dtype() == DType::Bool ? x.unary(std::logical_not())
                                              : x.unary(std::bit_not());
  case Function::ShiftLeft:
    return x.binary([=](Wide a, Wide count) { return a << places(count); });
  case Function::ShiftRight:
    return x.binary([=](Wide a, Wide count) { return a >> places(count); });
  default:
    fail<InternalError>("{0} is not defined on integers", infoOf(function).name);
  }
}

template <typename T> Array apply(Function function, Operands<T> x) {
  switch (function) {
  case Function::Min:
    return x.binary([](T a, T b) { return smallerOf(a, b); });
  case Function::Max:
    return x.binary([](T a, T b) { return largerOf(a, b); });
  case Function::Equal:
    return x.compare(std::equal_to());
  case Function::Less:
    return x.compare(std::less());
  case Function::LessEqual:
    return x.compare(std::less_equal());
  default:
    return arithmetic(function, x);
  }
}

Array select(const Array &test, const Array &a, const Array &b) {
  Array result = Array::zeros(a.dtype(), a.shape());
  int64_t bytes = bytesOf(a.dtype());
  for (int64_t index : llvm::seq(a.count()))
    std::memcpy(result.mutableData() + index * bytes,
                (test.get<uint8_t>(index) ? a : b).data() + index * bytes, bytes);
  return result;
}

} // namespace

Array map(Function function, ArrayRef<Array> operands, DType dtype) {
  const Array &last = operands.back();
  for (auto [position, operand] : llvm::enumerate(operands)) {
    DType wanted = function == Function::Select && position == 0 ? DType::Bool : last.dtype();
    if (operand.shape() != last.shape() || operand.dtype() != wanted)
      fail<InternalError>("{0} has the operands {1}{2} and {3}{4}", infoOf(function).name,
                          operand.dtype(), bracketed(operand.shape()), last.dtype(),
                          bracketed(last.shape()));
  }
  if (function == Function::Convert)
    return convert(last, dtype);
  if (function == Function::Bitcast)
    return last.viewed(dtype, last.shape());
  if (function == Function::Select)
    return select(operands[0], operands[1], operands[2]);
  if (!isHalf(last.dtype()))
    return withElementType(last.dtype(),
                           [&]<typename T>(T) { return apply(function, Operands<T>{operands}); });

  SmallVector<Array, 2> widened;
  for (const Array &operand : operands)
    widened.push_back(convert(operand, DType::F32));
  Array result = apply(function, Operands<float>{widened});
  return result.dtype() == DType::Bool ? result : convert(result, last.dtype());
}

} // namespace tenon::arrays
