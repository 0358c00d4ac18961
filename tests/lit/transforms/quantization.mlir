// RUN: tenon-opt %s --integer-products --fold-scales | FileCheck %s

!codes = !tn.tensor<[n, 2], u8>
!reals = !tn.tensor<[n, 2], f32>
!scale = !tn.tensor<[1, 1], f32>
!zero = !tn.tensor<[1, 1], u8>

// The codes are multiplied, and the three scales become one factor: 0.5 * 0.25 / 2.
// CHECK-LABEL: @layer
// CHECK: %[[LEFT:.*]] = tn.dequantize %arg0, {{.*}} -> !tn.tensor<[n, 2], i32>
// CHECK: %[[RIGHT:.*]] = tn.dequantize {{.*}} -> !tn.tensor<[2, 2], i32>
// CHECK: tn.matmul %[[LEFT]], %[[RIGHT]] {{.*}} -> !tn.tensor<[n, 2], i32>
// CHECK: dense<6.250000e-02>
// CHECK: tn.quantize
func.func @layer(%x: !codes) -> !codes {
  %half = tn.constant dense<0.5> : tensor<1x1xf32> -> !scale
  %quarter = tn.constant dense<0.25> : tensor<1x1xf32> -> !scale
  %two = tn.constant dense<2.0> : tensor<1x1xf32> -> !scale
  %zero = tn.constant dense<3> : tensor<1x1xui8> -> !zero
  %weights = tn.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xui8> -> !tn.tensor<[2, 2], u8>
  %left = tn.dequantize %x, %half, %zero : (!codes, !scale, !zero) -> !reals
  %right = tn.dequantize %weights, %quarter, %zero
      : (!tn.tensor<[2, 2], u8>, !scale, !zero) -> !tn.tensor<[2, 2], f32>
  %sums = tn.matmul %left, %right : (!reals, !tn.tensor<[2, 2], f32>) -> !reals
  %y = tn.quantize %sums, %two, %zero : (!reals, !scale, !zero) -> !codes
  return %y : !codes
}

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: return %arg0
func.func @there_and_back(%x: !codes) -> !codes {
  %scale = tn.constant dense<0.1> : tensor<1x1xf32> -> !scale
  %zero = tn.constant dense<3> : tensor<1x1xui8> -> !zero
  %real = tn.dequantize %x, %scale, %zero : (!codes, !scale, !zero) -> !reals
  %y = tn.quantize %real, %scale, %zero : (!reals, !scale, !zero) -> !codes
  return %y : !codes
}
