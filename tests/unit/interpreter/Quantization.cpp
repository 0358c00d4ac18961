#include "core/Quantization.h"

#include "Arrays.h"
#include "Program.h"

namespace tenon::test {
namespace {

Tensor vectorOf(DType dtype, ArrayRef<double> values) {
  return constant(Array::ofReals(dtype, std::ssize(values), values));
}

TEST(Quantization, CodesSaturateToTheirBits) {
  Array x = Array::ofReals(DType::F32, 5, {-20, 2.5, 5, 30, NAN});
  auto quantize = [](auto inputs) {
    return quantizeToBytes(inputs[0],
                           {vectorOf(DType::F32, {1, 2, 1}), scalar(1, DType::I8), {2}, 4});
  };
  EXPECT_EQ(textOf(compute({x}, quantize)), "i8[5] -8 3 3 7 0");
}

TEST(Quantization, ACodeIsTheLowBitsOfItsByte) {
  Array codes = Array::ofIntegers(DType::I8, 3, {0x0f, 0x17, -8});
  auto dequantize = [](auto inputs) {
    return dequantizeBytes(inputs[0],
                           {vectorOf(DType::F32, {2, 4}), scalar(0.5, DType::F32), {2}, 4});
  };
  EXPECT_EQ(textOf(compute({codes}, dequantize)), "f32[3] -3 13 -34");
}

TEST(Quantization, WithoutAScaleTheResultIsIntegers) {
  Array codes = Array::ofIntegers(DType::U8, 2, {0, 255});
  auto centre = [](auto inputs) { return centredBytes(inputs[0], scalar(200, DType::U8)); };
  EXPECT_EQ(textOf(compute({codes}, centre)), "i32[2] -200 55");
}

} // namespace
} // namespace tenon::test
