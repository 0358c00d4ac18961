// The edges of `Functions.def`.

#include "Arrays.h"
#include "Printers.h"
#include "interpreter/arrays/Arrays.h"

#include <numbers>

namespace tenon::test {
namespace {

using enum DType;

Array realVector(DType dtype, ArrayRef<double> values) {
  return Array::ofReals(dtype, {std::ssize(values)}, values);
}
Array integerVector(DType dtype, ArrayRef<int64_t> values) {
  return Array::ofIntegers(dtype, {std::ssize(values)}, values);
}

std::string onReals(Function function, DType dtype, ArrayRef<double> a, ArrayRef<double> b = {}) {
  Array operands[] = {realVector(dtype, a), realVector(dtype, b)};
  return textOf(arrays::map(function, ArrayRef(operands, infoOf(function).arity), dtype));
}

std::string onIntegers(Function function, DType dtype, ArrayRef<int64_t> a,
                       ArrayRef<int64_t> b = {}) {
  Array operands[] = {integerVector(dtype, a), integerVector(dtype, b)};
  return textOf(arrays::map(function, ArrayRef(operands, infoOf(function).arity), dtype));
}

TEST(Functions, IntegersWrap) {
  EXPECT_EQ(onIntegers(Function::Add, I8, {127}, {1}), "i8[1] -128");
  EXPECT_EQ(onIntegers(Function::Sub, U8, {0}, {1}), "u8[1] 255");
  EXPECT_EQ(onIntegers(Function::Mul, U16, {65535}, {65535}), "u16[1] 1");
  EXPECT_EQ(onIntegers(Function::Neg, I16, {-32768, 5}), "i16[2] -32768 -5");
  EXPECT_EQ(onIntegers(Function::Abs, I8, {-128, -5}), "i8[2] -128 5");
}

TEST(Functions, IntegerDivisionTruncates) {
  EXPECT_EQ(onIntegers(Function::Div, I64, {-7, 7, INT64_MIN}, {2, -2, -1}),
            "i64[3] -3 -3 -9223372036854775808");
  EXPECT_EQ(onIntegers(Function::Rem, I64, {-7, 7, INT64_MIN}, {2, -2, -1}), "i64[3] -1 1 0");
  EXPECT_EQ(onIntegers(Function::Div, U64, {-2}, {2}), "u64[1] 9223372036854775807");
  EXPECT_FAILS(Error, onIntegers(Function::Div, I32, {1}, {0}), "divided by 0");
  EXPECT_FAILS(Error, onIntegers(Function::Rem, U8, {1}, {0}), "divided by 0");
}

TEST(Functions, NegativeExponentsSpareOnlyOneAndMinusOne) {
  EXPECT_EQ(onIntegers(Function::Pow, I32, {3, 0, 2, 0, 1, -1, -1}, {4, 0, -1, -1, -5, -3, -4}),
            "i32[7] 81 1 0 0 1 -1 1");
}

TEST(Functions, LongAndNegativeShiftsMoveEveryBitOut) {
  EXPECT_EQ(onIntegers(Function::ShiftLeft, I8, {3, 3, 3}, {6, 8, -1}), "i8[3] -64 0 0");
  EXPECT_EQ(onIntegers(Function::ShiftRight, I64, {-8, -8, 8}, {2, 64, -1}), "i64[3] -2 -1 0");
  EXPECT_EQ(onIntegers(Function::ShiftRight, U8, {200, 200}, {7, 200}), "u8[2] 1 0");
}

TEST(Functions, BitsAndBooleansHaveTheirOwnNot) {
  EXPECT_EQ(onIntegers(Function::Not, Bool, {0, 1}), "bool[2] 1 0");
  EXPECT_EQ(onIntegers(Function::Not, U8, {0, 1}), "u8[2] 255 254");
  EXPECT_EQ(onIntegers(Function::And, I32, {12}, {10}), "i32[1] 8");
  EXPECT_EQ(onIntegers(Function::Or, I32, {12}, {10}), "i32[1] 14");
  EXPECT_EQ(onIntegers(Function::Xor, I32, {12}, {10}), "i32[1] 6");
}

TEST(Functions, NaNWinsExtremesAndFailsComparisons) {
  EXPECT_EQ(onReals(Function::Min, F32, {NAN, 1, 1}, {1, NAN, 2}), "f32[3] nan nan 1");
  EXPECT_EQ(onReals(Function::Max, F16, {NAN, 1, 1}, {1, NAN, 2}), "f16[3] nan nan 2");
  EXPECT_EQ(onReals(Function::Equal, BF16, {NAN, 0}, {NAN, -0.0}), "bool[2] 0 1");
  EXPECT_EQ(onReals(Function::LessEqual, F64, {NAN, 1}, {1, 1}), "bool[2] 0 1");
  EXPECT_EQ(onIntegers(Function::Less, U64, {1, -1}, {-1, 1}), "bool[2] 1 0");
}

TEST(Functions, RoundingGoesToTheEvenInteger) {
  EXPECT_EQ(onReals(Function::Round, F32, {0.5, 1.5, 2.5, -0.5}), "f32[4] 0 2 2 -0");
}

TEST(Functions, HalvesRoundEachResult) {
  EXPECT_EQ(onReals(Function::Add, F16, {2048, 2048, 65504}, {1, 3, 16}), "f16[3] 2048 2052 inf");
  EXPECT_EQ(onReals(Function::Add, BF16, {256, 256}, {1, 3}), "bf16[2] 256 260");
}

TEST(Functions, EachFloatFunctionHasItsKnownValue) {
  using enum Function;
  using std::numbers::e, std::numbers::pi, std::numbers::ln2;
  struct {
    Function function;
    double wanted, a, b = 0;
  } examples[] = {
      {Rem, -1.5, -5.5, 2},
      {Pow, 8, 4, 1.5},
      {Floor, -2, -1.5},
      {Ceil, 2, 1.25},
      {Trunc, -1, -1.75},
      {Sqrt, 1.5, 2.25},
      {Exp, e, 1},
      {Log, ln2, 2},
      {Tanh, 0.6, ln2},
      {Erf, 0.8427007929497149, 1},
      {Expm1, e - 1, 1},
      {Log1p, ln2, 1},
      {Sin, 0.5, pi / 6},
      {Cos, 0.5, pi / 3},
      {Tan, 1, pi / 4},
      {Asin, pi / 6, 0.5},
      {Acos, pi / 3, 0.5},
      {Atan, pi / 4, 1},
      {Atan2, -pi / 4, -1, 1},
      {Sinh, 0.75, ln2},
      {Cosh, 1.25, ln2},
      {Asinh, ln2, 0.75},
      {Acosh, ln2, 1.25},
      {Atanh, ln2, 0.6},
      {Lgamma, ln2, 3},
      {Erfc, 0.1572992070502851, 1},
  };
  for (auto [function, wanted, a, b] : examples) {
    Array operands[] = {realVector(F64, a), realVector(F64, b)};
    Array result = arrays::map(function, ArrayRef(operands, infoOf(function).arity), F64);
    EXPECT_NEAR(result.real(0), wanted, 1e-14) << infoOf(function).name.str();
  }
}

TEST(Conversion, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(textOf(arrays::convert(realVector(F32, {-1.9, 300, -INFINITY, NAN}), I8)),
            "i8[4] -1 127 -128 0");
  EXPECT_EQ(textOf(arrays::convert(integerVector(I32, {-1, 300}), U8)), "u8[2] 255 44");
  EXPECT_EQ(textOf(arrays::convert(realVector(F16, {0, 0.25, NAN}), Bool)), "bool[3] 0 1 1");
  EXPECT_EQ(arrays::convert(integerVector(U64, {-1}), F32).real(0), 0x1p64);
}

TEST(Conversion, QuickHalvesAgreeWithTheDefinition) {
  for (DType half : {F16, BF16}) {
    Array all = counting({1 << 16}, U16).viewed(half, {1 << 16});
    Array widened = arrays::convert(all, F32);
    // Each half, the midpoint to the next, and the floats on both sides of that.
    std::vector<double> samples{65520, 1e30, -1e30, 1e-30};
    for (int64_t index : llvm::seq(all.count() - 1)) {
      ASSERT_EQ(textOfElement(widened, index), textOfElement(all, index));
      auto middle = static_cast<float>((all.real(index) + all.real(index + 1)) / 2);
      llvm::append_values(samples, all.real(index), middle, std::nextafter(middle, INFINITY),
                          std::nextafter(middle, -INFINITY));
    }
    Array wanted = realVector(half, samples);
    Array narrowed = arrays::convert(realVector(F32, samples), half);
    for (int64_t index : llvm::seq(wanted.count()))
      if (!std::isnan(wanted.real(index)) || !std::isnan(narrowed.real(index)))
        ASSERT_EQ(narrowed.get<uint16_t>(index), wanted.get<uint16_t>(index)) << samples[index];
  }
}

} // namespace
} // namespace tenon::test
