// RUN: tenon-opt %s --move-scales | FileCheck %s

!rows = !tn.tensor<[n, 8], f32>
!columns = !tn.tensor<[8, n], f32>
!scores = !tn.tensor<[n, n], f32>

// CHECK-LABEL: func @both_factors_follow_the_product
// CHECK: %[[KEYS:.*]] = tn.transpose %arg1
// CHECK-NEXT: tn.matmul %arg0, %[[KEYS]]
// CHECK: dense<2.500000e-01>
func.func @both_factors_follow_the_product(%q: !rows, %k: !rows) -> !tn.tensor<[n, 1], f32> {
  %half = tn.constant dense<0.5> : tensor<f32> -> !tn.tensor<[], f32>
  %halves = tn.broadcast %half : (!tn.tensor<[], f32>) -> !rows
  %queries = tn.map "mul" %q, %halves : (!rows, !rows) -> !rows
  %scaled = tn.map "mul" %halves, %k : (!rows, !rows) -> !rows
  %keys = tn.transpose %scaled {permutation = array<i64: 1, 0>} : (!rows) -> !columns
  %scores = tn.matmul %queries, %keys : (!rows, !columns) -> !scores
  %top = tn.reduce "max" %scores {axes = array<i64: 1>} : (!scores) -> !tn.tensor<[n, 1], f32>
  return %top : !tn.tensor<[n, 1], f32>
}

// CHECK-LABEL: func @a_division_stays_where_its_rounding_shows
// CHECK: %[[THIRD:.*]] = tn.map "div"
// CHECK: tn.map "floor" %[[THIRD]]
// CHECK: %[[NEAR:.*]] = tn.map "mul"
// CHECK: tn.map "erf" %[[NEAR]]
func.func @a_division_stays_where_its_rounding_shows(%x: !rows) -> (!rows, !rows) {
  %three = tn.constant dense<3.0> : tensor<f32> -> !tn.tensor<[], f32>
  %threes = tn.broadcast %three : (!tn.tensor<[], f32>) -> !rows
  %third = tn.map "div" %x, %threes : (!rows, !rows) -> !rows
  %whole = tn.map "floor" %third : (!rows) -> !rows
  %smooth = tn.map "erf" %third : (!rows) -> !rows
  return %whole, %smooth : !rows, !rows
}
