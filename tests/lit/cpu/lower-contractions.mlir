// RUN: tenon-opt %s --lower-contractions --sink-views | FileCheck %s

// CHECK-LABEL: func @a_weight_is_packed
// CHECK: tn.pad {{.*}} -> !tn.tensor<[300, 32], f32>
// CHECK: %[[PANELS:.*]] = tn.transpose {{.*}} -> !tn.tensor<[2, 300, 16], f32>
// CHECK: tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[300]>}
// CHECK: tn.load %[[PANELS]]
func.func @a_weight_is_packed(%x: !tn.tensor<[m, 300], f32>) -> !tn.tensor<[m, 20], f32> {
  %w = tn.weight 0 -> !tn.tensor<[300, 20], f32>
  %y = tn.matmul %x, %w : (!tn.tensor<[m, 300], f32>, !tn.tensor<[300, 20], f32>) -> !tn.tensor<[m, 20], f32>
  return %y : !tn.tensor<[m, 20], f32>
}

!heads = !tn.tensor<[h, s, s], f32>
!merged = !tn.tensor<[s, h, s], f32>

// CHECK-LABEL: func @an_input_is_read_in_place_and_written_transposed
// CHECK-NEXT: %[[RESULT:.*]] = tn.generate : () -> !tn.tensor<[s, h, s], f32>
// CHECK: tn.dot gemm strided f32f32f32 attributes {extents = #tn.dims<[s]>}
// CHECK: tn.load %arg1
// CHECK: return %[[RESULT]]
func.func @an_input_is_read_in_place_and_written_transposed(%a: !heads, %b: !heads) -> !merged {
  %y = tn.matmul %a, %b : (!heads, !heads) -> !heads
  %merged = tn.transpose %y {permutation = array<i64: 1, 0, 2>} : (!heads) -> !merged
  return %merged : !merged
}

!image = !tn.tensor<[n, w, 8], f32>

// CHECK-LABEL: func @a_depthwise_convolution_runs_along_its_channels
// CHECK: tn.dot depthwise strided f32f32f32 attributes {extents = #tn.dims<[3]>}
func.func @a_depthwise_convolution_runs_along_its_channels(%x: !image, %w: !tn.tensor<[3, 1, 8], f32>) -> !image {
  %y = tn.convolution %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, low = #tn.dims<[1]>, groups = 8} : (!image, !tn.tensor<[3, 1, 8], f32>) -> !image
  return %y : !image
}
