// RUN: tenon-opt %s --sink-views | FileCheck %s

!last = !tn.tensor<[n, w, 8], f32>
!first = !tn.tensor<[n, 8, w], f32>
!weights = !tn.tensor<[1, 8, 8], f32>

// CHECK-LABEL: func @transposes_between_convolutions_cancel
// CHECK-NEXT: %[[FIRST:.*]] = tn.convolution %arg0
// CHECK-NEXT: %[[TANH:.*]] = tn.map "tanh" %[[FIRST]]
// CHECK-NEXT: tn.convolution %[[TANH]]
// CHECK-NEXT: return
func.func @transposes_between_convolutions_cancel(%x: !last, %w: !weights) -> !last {
  %0 = tn.convolution %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, low = #tn.dims<[0]>, groups = 1} : (!last, !weights) -> !last
  %1 = tn.transpose %0 {permutation = array<i64: 0, 2, 1>} : (!last) -> !first
  %2 = tn.map "tanh" %1 : (!first) -> !first
  %3 = tn.transpose %2 {permutation = array<i64: 0, 2, 1>} : (!first) -> !last
  %4 = tn.convolution %3, %w {strides = array<i64: 1>, dilations = array<i64: 1>, low = #tn.dims<[0]>, groups = 1} : (!last, !weights) -> !last
  return %4 : !last
}

!rows = !tn.tensor<[n*w, 8], f32>

// CHECK-LABEL: func @residual_follows_its_product
// CHECK-NEXT: %[[ROWS:.*]] = tn.reshape %arg0
// CHECK-NEXT: %[[PRODUCT:.*]] = tn.matmul %[[ROWS]],
// CHECK-NEXT: %[[SUM:.*]] = tn.map "add" %[[ROWS]], %[[PRODUCT]]
// CHECK-NEXT: tn.reshape %[[SUM]]
func.func @residual_follows_its_product(%x: !last, %w: !tn.tensor<[8, 8], f32>) -> !last {
  %rows = tn.reshape %x : (!last) -> !rows
  %product = tn.matmul %rows, %w : (!rows, !tn.tensor<[8, 8], f32>) -> !rows
  %shaped = tn.reshape %product : (!rows) -> !last
  %sum = tn.map "add" %x, %shaped : (!last, !last) -> !last
  return %sum : !last
}
