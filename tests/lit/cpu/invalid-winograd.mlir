// Marks a convolution of stride 2 as Winograd's, which the pass would not.
// RUN: tenon-opt %s --lower-contractions --precompute-constants --fuse | sed 's/dot gemm/dot winograd4/' | not tenon-opt --verify-function 2>&1 | FileCheck %s

!image = !tn.tensor<[1, 17, 17, 32], f32>
!result = !tn.tensor<[1, 8, 8, 32], f32>

// CHECK: needs constant weights, and strides of 1
func.func @strided(%x: !image) -> !result {
  %w = tn.weight 0 -> !tn.tensor<[3, 3, 32, 32], f32>
  %y = tn.convolution %x, %w {strides = array<i64: 2, 2>, dilations = array<i64: 1, 1>, low = #tn.dims<[0, 0]>, groups = 1} : (!image, !tn.tensor<[3, 3, 32, 32], f32>) -> !result
  return %y : !result
}
