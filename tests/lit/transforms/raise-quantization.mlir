// RUN: tenon-opt %s --raise-quantization --expand-quantization | FileCheck %s
// RUN: tenon-opt %s --raise-quantization | FileCheck %s --check-prefix=RAISED

!rows = !tn.tensor<[n, 16], f32>
!weight = !tn.tensor<[16, 1], f32>
!result = !tn.tensor<[n, 1], f32>

// The scales change after eight rows, and each group spans fewer than 16 steps. The op outlives
// the expansion, for the back end to pack.
// CHECK-LABEL: @integers_times_scales
// CHECK-DAG: %[[ZEROS:.*]] = tn.constant dense<{{\[\[}}3], [9]]>
// CHECK-DAG: %[[SCALES:.*]] = tn.constant dense<{{\[\[}}5.000000e-01], [2.000000e+00]]>
// CHECK: %[[WEIGHT:.*]] = tn.dequantize %{{.*}}, %[[SCALES]], %[[ZEROS]] {bits = 4 : i64, blocks = array<i64: 8, 1>}
// CHECK: tn.matmul %arg0, %[[WEIGHT]]
func.func @integers_times_scales(%x: !rows) -> !result {
  %codes = tn.constant dense<[[-3, 1, 2, 3, 4, 5, 6, 12], [-9, 0, 0, 0, 0, 0, 0, 6]]> : tensor<2x8xi8>
      -> !tn.tensor<[2, 8], i8>
  %scales = tn.constant dense<[[0.5], [2.0]]> : tensor<2x1xf32> -> !tn.tensor<[2, 1], f32>
  %steps = tn.map "convert" %codes : (!tn.tensor<[2, 8], i8>) -> !tn.tensor<[2, 8], f32>
  %each = tn.broadcast %scales : (!tn.tensor<[2, 1], f32>) -> !tn.tensor<[2, 8], f32>
  %groups = tn.map "mul" %each, %steps
      : (!tn.tensor<[2, 8], f32>, !tn.tensor<[2, 8], f32>) -> !tn.tensor<[2, 8], f32>
  %weight = tn.reshape %groups : (!tn.tensor<[2, 8], f32>) -> !weight
  %y = tn.matmul %x, %weight : (!rows, !weight) -> !result
  return %y : !result
}

// CHECK-LABEL: @steps_that_are_no_integers
// CHECK-NOT: tn.dequantize
// CHECK: return
func.func @steps_that_are_no_integers(%x: !rows) -> !result {
  %codes = tn.constant dense<3> : tensor<16x1xi8> -> !tn.tensor<[16, 1], i8>
  %half = tn.constant dense<0.5> : tensor<16x1xf32> -> !weight
  %whole = tn.map "convert" %codes : (!tn.tensor<[16, 1], i8>) -> !weight
  %steps = tn.map "sub" %whole, %half : (!weight, !weight) -> !weight
  %weight = tn.map "mul" %steps, %half : (!weight, !weight) -> !weight
  %y = tn.matmul %x, %weight : (!rows, !weight) -> !result
  return %y : !result
}

!bytes = !tn.tensor<[n, 2], u8>
!integers = !tn.tensor<[n, 2], i32>

// RAISED-LABEL: @bytes_less_a_zero_point
// RAISED: %[[LEFT:.*]] = tn.dequantize %arg0, %{{.*}} : (!tn.tensor<[n, 2], u8>, !tn.tensor<[1, 1], u8>)
// RAISED: %[[RIGHT:.*]] = tn.dequantize %{{.*}} : (!tn.tensor<[2, 2], i8>, !tn.tensor<[1, 1], i8>)
// RAISED: tn.matmul %[[LEFT]], %[[RIGHT]]
func.func @bytes_less_a_zero_point(%x: !bytes) -> !integers {
  %zero = tn.constant dense<7> : tensor<i32> -> !tn.tensor<[], i32>
  %right = tn.constant dense<[[1, 200], [-3, 4]]> : tensor<2x2xi32> -> !tn.tensor<[2, 2], i32>
  %wide = tn.map "convert" %x : (!bytes) -> !integers
  %zeros = tn.broadcast %zero : (!tn.tensor<[], i32>) -> !integers
  %left = tn.map "sub" %wide, %zeros : (!integers, !integers) -> !integers
  %y = tn.matmul %left, %right : (!integers, !tn.tensor<[2, 2], i32>) -> !integers
  return %y : !integers
}
