// RUN: tenon-opt %s --split-reductions --fuse | FileCheck %s

// CHECK-LABEL: func @threads_share_the_rows
// CHECK: tn.generate : () -> !tn.tensor<[b, s, 1], f32>
// CHECK: tn.generate : () -> !tn.tensor<[1, 1, 1], f32>
func.func @threads_share_the_rows(%x: !tn.tensor<[b, s, 384], f32>) -> !tn.tensor<[1, 1, 1], f32> {
  %top = tn.reduce "max" %x {axes = array<i64: 0, 1, 2>} : (!tn.tensor<[b, s, 384], f32>) -> !tn.tensor<[1, 1, 1], f32>
  return %top : !tn.tensor<[1, 1, 1], f32>
}

// CHECK-LABEL: func @a_small_one_stays_whole
// CHECK-COUNT-1: tn.generate
// CHECK-NOT: tn.generate
func.func @a_small_one_stays_whole(%x: !tn.tensor<[20, 384], f32>) -> !tn.tensor<[1, 1], f32> {
  %top = tn.reduce "max" %x {axes = array<i64: 0, 1>} : (!tn.tensor<[20, 384], f32>) -> !tn.tensor<[1, 1], f32>
  return %top : !tn.tensor<[1, 1], f32>
}
