// RUN: tenon-opt %s --lower-contractions --fuse --group-rows | FileCheck %s

!rows = !tn.tensor<[n, 8], f32>
!columns = !tn.tensor<[8, n], f32>
!scores = !tn.tensor<[n, n], f32>

// CHECK-LABEL: func @two_products_share_their_rows
// CHECK-NEXT: %[[RESULT:.*]] = tn.group
// CHECK-COUNT-2: tn.dot
// CHECK: return %[[RESULT]]
func.func @two_products_share_their_rows(%q: !rows, %k: !columns, %v: !rows) -> !rows {
  %scores = tn.matmul %q, %k : (!rows, !columns) -> !scores
  %mixed = tn.matmul %scores, %v : (!scores, !rows) -> !rows
  return %mixed : !rows
}

// CHECK-LABEL: func @scores_that_are_returned_are_stored
// CHECK-NOT: tn.group
func.func @scores_that_are_returned_are_stored(%q: !rows, %k: !columns, %v: !rows) -> (!rows, !scores) {
  %scores = tn.matmul %q, %k : (!rows, !columns) -> !scores
  %mixed = tn.matmul %scores, %v : (!scores, !rows) -> !rows
  return %mixed, %scores : !rows, !scores
}

// CHECK-LABEL: func @a_right_operand_is_needed_whole
// CHECK-NOT: tn.group
func.func @a_right_operand_is_needed_whole(%q: !rows, %k: !columns) -> !columns {
  %scores = tn.matmul %q, %k : (!rows, !columns) -> !scores
  %mixed = tn.matmul %k, %scores : (!columns, !scores) -> !columns
  return %mixed : !columns
}

!queries = !tn.tensor<[32, 128], f32>
!keys = !tn.tensor<[128, 8193], f32>
!values = !tn.tensor<[8193, 128], f32>
!long = !tn.tensor<[32, 8193], f32>

// CHECK-LABEL: func @many_static_keys_stay_fused
// CHECK-NEXT: tn.group
// CHECK-COUNT-2: tn.dot
func.func @many_static_keys_stay_fused(%q: !queries, %k: !keys, %v: !values) -> !queries {
  %scores = tn.matmul %q, %k : (!queries, !keys) -> !long
  %mixed = tn.matmul %scores, %v : (!long, !values) -> !queries
  return %mixed : !queries
}
