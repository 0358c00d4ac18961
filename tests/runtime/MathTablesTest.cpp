#include "MathTables.h"
#include "tenon/abi.h"

#include <gtest/gtest.h>

namespace tenon::runtime {
namespace {

TEST(MathTablesTest, FollowTheOrderOfTheAbi) {
  double x = 0.3;
  std::pair<int, double> expected[] = {
      {TENON_MATH_EXP, exp(x)},     {TENON_MATH_EXPM1, expm1(x)}, {TENON_MATH_LOG, log(x)},
      {TENON_MATH_LOG1P, log1p(x)}, {TENON_MATH_SIN, sin(x)},     {TENON_MATH_COS, cos(x)},
      {TENON_MATH_TAN, tan(x)},     {TENON_MATH_ASIN, asin(x)},   {TENON_MATH_ACOS, acos(x)},
      {TENON_MATH_ATAN, atan(x)},   {TENON_MATH_SINH, sinh(x)},   {TENON_MATH_COSH, cosh(x)},
      {TENON_MATH_TANH, tanh(x)},   {TENON_MATH_ASINH, asinh(x)}, {TENON_MATH_ATANH, atanh(x)},
      {TENON_MATH_ERF, erf(x)},     {TENON_MATH_ERFC, erfc(x)},   {TENON_MATH_LGAMMA, lgamma(x)}};
  for (auto [position, value] : expected)
    EXPECT_DOUBLE_EQ(unaryMathTable[position](x), value) << position;
  EXPECT_DOUBLE_EQ(unaryMathTable[TENON_MATH_ACOSH](2), acosh(2));
  EXPECT_EQ(binaryMathTable[TENON_MATH_POW](2, 5), 32);
  EXPECT_EQ(binaryMathTable[TENON_MATH_FMOD](-7, 4), -3);
  EXPECT_DOUBLE_EQ(binaryMathTable[TENON_MATH_ATAN2](1, 2), atan(0.5));
}

} // namespace
} // namespace tenon::runtime
