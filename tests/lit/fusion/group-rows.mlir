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
