// RUN: tenon-opt %s --precompute-constants | FileCheck %s

!tall = !tn.tensor<[64, 8], f32>
!wide = !tn.tensor<[8, 64], f32>

// CHECK-LABEL: func @only_the_end_of_a_chain_is_stored
// CHECK-NEXT: %[[STORED:.*]] = tn.precompute
// CHECK-NEXT: tn.weight 0
// CHECK-NEXT: tn.transpose
// CHECK-NEXT: tn.map "neg"
// CHECK-NEXT: tn.yield
// CHECK-NEXT: }
// CHECK-NEXT: tn.map "add" %arg0, %[[STORED]]
func.func @only_the_end_of_a_chain_is_stored(%x: !wide) -> !wide {
  %w = tn.weight 0 -> !tall
  %transposed = tn.transpose %w {permutation = array<i64: 1, 0>} : (!tall) -> !wide
  %negated = tn.map "neg" %transposed : (!wide) -> !wide
  %sum = tn.map "add" %x, %negated : (!wide, !wide) -> !wide
  return %sum : !wide
}

// CHECK-LABEL: func @a_repeated_row_is_not_written_out
// CHECK-NOT: tn.precompute
// CHECK: tn.broadcast
func.func @a_repeated_row_is_not_written_out(%x: !wide) -> !wide {
  %bias = tn.weight 0 -> !tn.tensor<[64], f32>
  %biases = tn.broadcast %bias : (!tn.tensor<[64], f32>) -> !wide
  %sum = tn.map "add" %x, %biases : (!wide, !wide) -> !wide
  return %sum : !wide
}
