// Reductions, sorting and contractions.

#include "Arrays.h"
#include "Program.h"

namespace tenon::test {
namespace {

std::string reduced(Function function, const Array &x, Axes axes) {
  return textOf(compute({x}, [&](auto x) { return reduce(function, x[0], axes); }));
}

std::string multiplied(const Array &a, const Array &b) {
  return textOf(compute({a, b}, [](auto x) { return matmul(x[0], x[1]); }));
}

std::string convolved(const Array &x, const Array &weights, const Window &window, int64_t groups) {
  return textOf(
      compute({x}, [&](auto x) { return convolution(x[0], constant(weights), window, groups); }));
}

TEST(Reduce, KeepsItsAxes) {
  EXPECT_EQ(reduced(Function::Add, counting({2, 2, 2}), {0, 2}), "f32[1, 2, 1] 10 18");
  EXPECT_EQ(reduced(Function::Mul, counting({2, 3}), {1}), "f32[2, 1] 0 60");
  EXPECT_EQ(reduced(Function::Max, floats({2, 2}, {1, NAN, 3, 4}), {0}), "f32[1, 2] 3 nan");
}

TEST(Reduce, OfNothingIsTheIdentity) {
  EXPECT_EQ(reduced(Function::Mul, counting({2, 0}), {1}), "f32[2, 1] 1 1");
  EXPECT_EQ(reduced(Function::Max, counting({0}), {0}), "f32[1] -inf");
  EXPECT_EQ(reduced(Function::Max, counting({0}, DType::I8), {0}), "i8[1] -128");
  EXPECT_EQ(reduced(Function::Min, counting({0}, DType::U64), {0}), "u64[1] 18446744073709551615");
  EXPECT_EQ(reduced(Function::Min, counting({0}, DType::Bool), {0}), "bool[1] 1");
}

TEST(Reduce, HalvesAccumulateWider) {
  EXPECT_EQ(reduced(Function::Add, Array::ofReals(DType::F16, {3}, {2048, 1, 1}), {0}),
            "f16[1] 2050");
}

TEST(Argsort, IsStable) {
  Array order = compute({integers({2, 4}, {5, -1, 5, -1, 3, 2, 1, 0})},
                        [](auto x) { return argsort(x[0], 3); });
  EXPECT_EQ(textOf(order), "i64[2, 3] 1 3 0 3 2 1");
}

TEST(Matmul, MultipliesEachMatrixOfABatch) {
  EXPECT_EQ(multiplied(counting({2, 3}), counting({3, 2})), "f32[2, 2] 10 13 28 40");
  EXPECT_EQ(multiplied(counting({2, 1, 2}), counting({2, 2, 1})), "f32[2, 1, 1] 1 13");
  EXPECT_EQ(multiplied(counting({2, 1, 2}), counting({2, 1})), "f32[2, 1, 1] 1 3");
}

TEST(Matmul, OfNoDepthIsZero) {
  EXPECT_EQ(multiplied(counting({1, 0}), counting({0, 2})), "f32[1, 2] 0 0");
}

TEST(Matmul, IntegersWrap) {
  Array row = Array::ofIntegers(DType::I8, {1, 2}, {100, -3});
  EXPECT_EQ(multiplied(row, Array::ofIntegers(DType::I8, {2, 1}, {2, 1})), "i8[1, 1] -59");
}

TEST(Convolution, StridesDilatesAndPads) {
  Array x = floats({1, 5, 1}, {1, 2, 3, 4, 5}), taps = floats({2, 1, 1}, {10, 1});
  EXPECT_EQ(convolved(x, taps, {{1}, {1}, {1}, {0}}, 1), "f32[1, 5, 1] 1 12 23 34 45");
  EXPECT_EQ(convolved(x, taps, {{2}, {2}, {0}, {2}}, 1), "f32[1, 3, 1] 13 35 50");
}

TEST(Convolution, EachGroupHasItsOwnChannelsAndFilters) {
  Array x = floats({1, 1, 4}, {1, 2, 3, 4});
  Array weights = floats({1, 2, 4}, {1, 0, 1, 0, 10, 1, 10, 1});
  EXPECT_EQ(convolved(x, weights, {{1}, {1}, {0}, {0}}, 2), "f32[1, 1, 4] 21 2 43 4");
}

TEST(Convolution, SlidesOverTwoAxes) {
  Array weights = floats({2, 2, 1, 1}, {1000, 100, 10, 1});
  EXPECT_EQ(convolved(counting({1, 2, 3, 1}), weights, {{1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1),
            "f32[1, 1, 2, 1] 134 1245");
}

} // namespace
} // namespace tenon::test
